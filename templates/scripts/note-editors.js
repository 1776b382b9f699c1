// The note editors in an application's details: one for each note, and an empty one that adds a note.
// Each input event is saved to Web Storage at once, so a reload loses nothing. No other event writes text.
import { createElement, findElement, readFieldText, reconcileChildren } from "./dom.js";
import { pushUndoableEdit } from "./mark-actions.js";
import { buildMarkUpdate, dispatchEdit, storeMarks } from "./marks.js";
import { buildNoteTombstone, generateNoteField, listNotes } from "./notes.js";

const MAX_NOTE_LENGTH = 1000;
const NOTE_DEBOUNCE_MS = 400; // Delays rendering the whole page and syncing, but not saving.
const NOTE_DATE_FORMAT = { day: "numeric", month: "short", year: "numeric" };
let noteDebounceTimerId = 0;

class NoteEditor {
  note = null; // The version in the textarea, or null until the user types a new note.
  ownField = null; // The field that this editor created, which it may overwrite.

  constructor(application, onInput) {
    this.application = application;
    this.caption = createElement("span", { className: "muted" }, "Your note");
    this.textarea = createElement("textarea", { rows: 2, maxLength: MAX_NOTE_LENGTH, placeholder: "Add a note" });
    this.deleteButton = createElement("button", { type: "button", hidden: true }, "Delete");
    const limitText = `This note is full, at ${MAX_NOTE_LENGTH} characters. Put the rest in another.`;
    this.limitNotice = createElement("p", { className: "bad", role: "status", hidden: true }, limitText);
    const label = createElement("label", {}, this.caption, this.textarea);
    this.element = createElement("div", { className: "note-editor" }, label, this.deleteButton, this.limitNotice);
    this.textarea.addEventListener("input", () => {
      this.saveText();
      onInput();
    });
    this.deleteButton.addEventListener("click", () => this.deleteNote());
  }

  showNote(note) {
    this.note = note;
    if (readFieldText(this.textarea) !== note.text) this.textarea.value = note.text;
    const dateText = new Date(note.createdMs).toLocaleDateString("en-GB", NOTE_DATE_FORMAT);
    this.caption.textContent = `Note of ${dateText}`;
    Object.assign(this.deleteButton, { hidden: false, ariaLabel: `Delete the note of ${dateText}` });
  }

  saveText() {
    const text = readFieldText(this.textarea);
    this.limitNotice.hidden = this.textarea.value.length < MAX_NOTE_LENGTH;
    if (text === (this.note?.text ?? "")) return;
    const { id = this.application.ids[0], createdMs = Date.now(), field } = this.note ?? {};
    const updates = [];
    if (field !== this.ownField) {
      if (this.note) updates.push(buildNoteTombstone(this.note));
      this.ownField = generateNoteField(createdMs);
    }
    storeMarks(...updates, buildMarkUpdate({ ids: [id] }, this.ownField, text));
    this.note = { id, createdMs, field: this.ownField, text };
    clearTimeout(noteDebounceTimerId);
    noteDebounceTimerId = setTimeout(dispatchEdit, NOTE_DEBOUNCE_MS);
  }

  deleteNote() {
    const { id, createdMs, text } = this.note;
    findElement("summary", this.element.closest("details")).focus({ preventScroll: true });
    if (text) {
      storeMarks(buildNoteTombstone(this.note));
      pushUndoableEdit({ ids: [id], title: text }, [[id, generateNoteField(createdMs), text]], "Deleted");
    }
    dispatchEdit();
  }
}

/** The notes of one application, in the `.note` summary and the `.note-editors` of its table row. */
export class NoteList {
  editors = [];

  constructor(row, application) {
    Object.assign(this, { row, application });
  }

  createEditor() {
    return new NoteEditor(this.application, () => this.render());
  }

  // Return the editor of `note`, or else that of the version which it replaced, or else a new one.
  takeEditor(note, notes, unusedEditors) {
    const isReplaced = (editor) =>
      editor.note?.createdMs === note.createdMs && !notes.some(({ field }) => field === editor.note.field);
    const candidates = [...unusedEditors];
    const editor = candidates.find((candidate) => candidate.note?.field === note.field) ?? candidates.find(isReplaced);
    unusedEditors.delete(editor);
    return editor ?? this.createEditor();
  }

  render() {
    const notes = listNotes(this.application.ids);
    const unusedEditors = new Set(this.editors);
    const editors = notes.map((note) => this.takeEditor(note, notes, unusedEditors));
    editors.forEach((editor, index) => editor.showNote(notes[index]));
    // The editor of a deleted note stays while it has the focus, or the next keystrokes would run shortcuts.
    const focusedEditor = [...unusedEditors].find(({ note, textarea }) => note && textarea === document.activeElement);
    if (focusedEditor) {
      focusedEditor.showNote({ ...focusedEditor.note, text: "" });
      editors.splice(this.editors.indexOf(focusedEditor), 0, focusedEditor);
    }
    this.editors = [...editors, this.editors.find((editor) => !editor.note) ?? this.createEditor()];
    const elements = this.editors.map((editor) => editor.element);
    const focusedElement = document.activeElement;
    reconcileChildren(findElement(".note-editors", this.row), elements);
    if (focusedElement !== document.activeElement) focusedElement.focus(); // Moving an element blurs it.
    findElement(".note", this.row).textContent = notes.map((note) => note.text).join("\n");
  }
}
