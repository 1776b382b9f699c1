// The controls that correct an application: its fields, its interview, a merge, and the assignment of one of its mails.
// The mark fields are those of `MarkField` and `MarkPrefix` in Python.
import { createElement, findElement, findElements, readFieldText } from "./dom.js";
import { getItemForElement, setMarksWithUndo } from "./mark-actions.js";
import { getMark } from "./marks.js";

const EDITABLE_FIELDS = ["title", "company", "location", "pay"];

// Return the updates for a changed interview time. The old time is removed, unless there are several.
function listInterviewUpdates(form, id, stage) {
  const { value, defaultValue } = form.elements.interview;
  if (value === defaultValue) return [];
  const updates = form.dataset.removal ? [[id, ...JSON.parse(form.dataset.removal)]] : [];
  if (value) updates.push([id, `interview:${value}`, "1"]);
  if (value && !["interview", "offer"].includes(stage)) updates.push([id, "stage", "interview"]);
  return updates;
}

function saveEdits(event) {
  event.preventDefault();
  const form = event.target;
  const application = getItemForElement(form);
  const [id] = application.ids;
  const changedNames = EDITABLE_FIELDS.filter((name) => form.elements[name].value !== form.elements[name].defaultValue);
  const updates = changedNames.map((name) => [id, name, readFieldText(form.elements[name])]);
  updates.push(...listInterviewUpdates(form, id, form.closest("tr").dataset.stage));
  if (!updates.length) return;
  setMarksWithUndo(application, updates, "Saved");
  for (const input of findElements("input", form)) input.defaultValue = input.value;
  const interviewText = form.elements.interview.value;
  form.dataset.removal = interviewText ? JSON.stringify([`interview:${interviewText}`, ""]) : "";
}

function addApplication(event) {
  event.preventDefault();
  const form = event.target;
  const id = [...crypto.getRandomValues(new Uint16Array(3))].map((part) => part.toString(16).padStart(4, "0")).join("");
  const [title, company] = [readFieldText(form.elements.title), readFieldText(form.elements.company)];
  const updates = Object.entries({ title, company, added: "1" }).map((entry) => [id, ...entry]);
  setMarksWithUndo({ ids: [id], title: `${title} at ${company}` }, updates, "Added");
  form.reset();
}

// Return a select of the applications other than that of `row`, a table row or a question.
// Choosing one applies `buildUpdate` of its id.
function createApplicationSelect(row, label, extraOptions, buildUpdate) {
  const otherRows = findElements("#applied tr[data-ids]").filter((otherRow) => otherRow !== row);
  const options = [
    ["", label],
    ...extraOptions,
    ...otherRows.map(getItemForElement).map((item) => [item.ids[0], item.title]),
  ];
  const optionElements = options.map(([value, text]) => createElement("option", { value }, text));
  const select = createElement("select", { ariaLabel: label }, ...optionElements);
  select.addEventListener("change", () => {
    if (select.value) setMarksWithUndo(getItemForElement(row), [buildUpdate(select.value)], "Saved for the next run");
  });
  return select;
}

// The selects list every application, so they are built only when a row's corrections are first opened.
function addApplicationSelects(row) {
  const [id] = getItemForElement(row).ids;
  const mailOptions = [
    ["new", "A new application"],
    ["none", "None of mine"],
  ];
  for (const step of findElements(".history [data-event-id]", row)) {
    const buildUpdate = (value) => [step.dataset.eventId, "place", value];
    step.append(createApplicationSelect(row, "Move this mail to…", mailOptions, buildUpdate));
  }
  const mergeSelect = createApplicationSelect(row, "Merge with…", [], (value) => [id, `merge:${value}`, "1"]);
  findElement(".corrections", row).prepend(mergeSelect);
}

/** Add the correction controls to the application's `row`, with any edits that the page predates. */
export function initApplicationEditor(row) {
  const form = findElement("form", row);
  for (const name of EDITABLE_FIELDS) {
    form.elements[name].defaultValue = getMark(getItemForElement(row), name) || form.elements[name].defaultValue;
  }
  form.addEventListener("submit", saveEdits);
  form.parentNode.addEventListener("toggle", () => addApplicationSelects(row), { once: true });
}

/** Let each question on Today be answered with any listed application. */
export function initQuestionSelects() {
  for (const question of findElements("#applied tr[data-ids]").length ? findElements(".doubt") : []) {
    const buildUpdate = (value) => [question.dataset.ids, "place", value];
    findElement(".choices", question).append(
      createApplicationSelect(question, "One of my applications…", [], buildUpdate),
    );
  }
}

/** Handle the form that adds an application. */
export function initAddApplicationForm() {
  findElement("#add-application form").addEventListener("submit", addApplication);
}
