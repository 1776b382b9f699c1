// Pasting a whole advert into a job's details. The text waits in the marks, in chunks, until a run has stored it.
// A chunk's field is "advert:<timestampMs>-<index>-<count>", which `popit.jobs.attachments` reads.
import { createElement, readFieldText } from "./dom.js";
import { setMarksWithUndo } from "./mark-actions.js";
import { localMarks } from "./marks.js";

const MAX_ADVERT_LENGTH = 20000;
const MAX_WAITING_LENGTH = 20 * MAX_ADVERT_LENGTH; // Keeps the marks file within its limit.
const CHUNK_LENGTH = 2000; // The limit of one mark.

const formatTwoDigits = (number) => String(number).padStart(2, "0");

function countWaitingCharacters() {
  const entries = Object.values(localMarks).flatMap(Object.entries);
  return entries.reduce((total, [field, [, value]]) => total + (field.startsWith("advert:") ? value.length : 0), 0);
}

// Save `text` for `job`, and return the message to show.
function saveAdvert(job, text) {
  const characters = [...text];
  if (!characters.length) return "Paste the advert’s text first.";
  if (characters.length > MAX_ADVERT_LENGTH) return "That is over the limit of 20,000 characters, so it isn’t saved.";
  if (countWaitingCharacters() + characters.length > MAX_WAITING_LENGTH) {
    return "Too many adverts are waiting for the next run, so it isn’t saved.";
  }
  const chunkCount = Math.ceil(characters.length / CHUNK_LENGTH);
  const timestampMs = Date.now();
  const updates = Array.from({ length: chunkCount }, (_, index) => [
    job.ids[0],
    `advert:${timestampMs}-${formatTwoDigits(index)}-${formatTwoDigits(chunkCount)}`,
    characters.slice(index * CHUNK_LENGTH, (index + 1) * CHUNK_LENGTH).join(""),
  ]);
  setMarksWithUndo(job, updates, "Advert saved");
  return "Saved. The next run attaches it to this job.";
}

function createPasteForm(job) {
  const textarea = createElement("textarea", { rows: 4 });
  const status = createElement("p", { className: "muted", role: "status" });
  const label = createElement("label", {}, "The whole advert", textarea);
  const form = createElement("form", {}, label, createElement("button", {}, "Attach"), status);
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    status.textContent = saveAdvert(job, readFieldText(textarea));
  });
  return form;
}

/** Return a button that replaces itself with a form for pasting the whole advert of `job`. */
export function createPasteButton(job) {
  const button = createElement("button", { type: "button" }, "Paste the whole advert");
  button.addEventListener("click", () => {
    const form = createPasteForm(job);
    button.parentNode.before(form);
    button.remove();
    form.elements[0].focus();
  });
  return button;
}
