// An application's notes. Each is a mark field, "note:<createdMs>-<random>". `Marks.list_notes` reads the same fields.
//
// Only the editor that created a field writes text to it. Any other editor deletes the field and creates another with
// the same `createdMs` (copy-on-write), so concurrent edits of one note become two notes, and neither text is lost.
import { getLatestEntry, localMarks } from "./marks.js";

// Format 2 has one note for each application, in the field "note". It is listed first.
const NOTE_FIELD_PATTERN = /^note(?::(\d{1,15})-\w+)?$/;

/** Return a unique field name for a note that was first written at `createdMs`. */
export function generateNoteField(createdMs) {
  return `note:${createdMs}-${crypto.getRandomValues(new Uint32Array(1))[0].toString(36)}`;
}

function readNote(ids, field) {
  const entry = getLatestEntry(ids, field);
  const id = ids.find((candidateId) => localMarks[candidateId]?.[field] === entry);
  const [timestampMs, text] = entry;
  const sortKey = Number(field.match(NOTE_FIELD_PATTERN)[1] ?? -1);
  return { id, field, text, timestampMs, sortKey, createdMs: sortKey < 0 ? timestampMs : sortKey };
}

/** Return the notes under any of `ids`, oldest first, each with its `id`, `field`, `text` and times. */
export function listNotes(ids) {
  const fields = new Set(ids.flatMap((id) => Object.keys(localMarks[id] ?? {})));
  const noteFields = [...fields].filter((field) => NOTE_FIELD_PATTERN.test(field)).sort();
  const notes = noteFields.map((field) => readNote(ids, field)).filter((note) => note.text);
  return notes.sort((first, second) => first.sortKey - second.sortKey);
}

/** Return the marks that delete this version of `note`. Any later version outranks them, even one not yet synced. */
export const buildNoteTombstone = (note) => ({ [note.id]: { [note.field]: [note.timestampMs + 1, ""] } });
