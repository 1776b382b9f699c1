// The incomplete alerts at the foot of Today, and their count in the header. A dismissed one is hidden at once.
import { findElement, findElements, formatCount } from "./dom.js";
import { getItemForElement } from "./mark-actions.js";
import { getMark, markEvents } from "./marks.js";

function renderIncompleteAlerts() {
  const elements = findElements(".incomplete-alert");
  for (const element of elements) element.hidden = Boolean(getMark(getItemForElement(element)));
  const count = elements.filter((element) => !element.hidden).length;
  const countLink = elements.length && findElement("#health .incomplete-count");
  if (!countLink) return;
  Object.assign(countLink, { hidden: !count, textContent: formatCount(count, "incomplete alert") });
  countLink.nextElementSibling.hidden = count > 0;
}

function expandIncompleteAlert(event) {
  const element = event.target.closest(".incomplete-count") && findElement(".incomplete-alert:not([hidden])");
  if (!element) return;
  element.open = true;
  element.scrollIntoView();
}

/** Render the incomplete alerts now and whenever the marks change, and make their count a link to the first. */
export function initIncompleteAlerts() {
  renderIncompleteAlerts();
  markEvents.addEventListener("change", renderIncompleteAlerts);
  document.addEventListener("click", expandIncompleteAlert);
}
