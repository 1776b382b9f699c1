// The current tab and the Jobs tab's view: its search query, filters and sort order. The query string mirrors both.
// The URL's fragment is never changed, because it holds the encryption key.
import { findElement, findElements } from "./dom.js";

const TITLES_BY_TAB = { today: "Today", jobs: "Jobs", applications: "Applications" };
export const viewForm = findElement("#view");
// Dispatches "change" when the tab or the view has changed.
export const navigationEvents = new EventTarget();
const scrollOffsetsByQuery = new Map();
let currentTab = "today";

/** Return "today", "jobs" or "applications". */
export const getCurrentTab = () => currentTab;

/** Return the values of the Jobs tab's form, by field name. */
export const getView = () => Object.fromEntries(new FormData(viewForm));

function buildViewQuery() {
  const view = getView();
  if (!view.pay && !view.rate) view.per = "";
  return `?${new URLSearchParams(Object.entries({ tab: "jobs", ...view }).filter(([, value]) => value))}`;
}

// Set the form's fields from `parameters`. A field with an invalid value gets its first option.
function restoreView(parameters) {
  if ((parameters.has("pay") || parameters.has("rate")) && !parameters.has("per")) parameters.set("per", "day");
  viewForm.elements.show.value = "";
  for (const name of Object.keys(getView())) {
    const field = viewForm.elements[name];
    field.value = parameters.get(name) ?? "";
    if (field.selectedIndex < 0) field.selectedIndex = 0;
  }
}

function renderTab() {
  for (const element of findElements("[data-tab]")) element.hidden = element.dataset.tab !== currentTab;
  for (const tab of Object.keys(TITLES_BY_TAB)) {
    findElement(`#${tab}-tab`).ariaCurrent = tab === currentTab ? "page" : null;
  }
  findElement("#jobs-tab").search = buildViewQuery();
  findElement("h1").textContent = TITLES_BY_TAB[currentTab];
  document.title = `${TITLES_BY_TAB[currentTab]} · PopIt3`;
  navigationEvents.dispatchEvent(new Event("change"));
}

// A URL that has a view and no tab opens the Jobs tab.
function restoreLocation() {
  const parameters = new URLSearchParams(location.search);
  const defaultTab = Object.keys(getView()).some((name) => parameters.has(name)) ? "jobs" : "today";
  currentTab = Object.hasOwn(TITLES_BY_TAB, parameters.get("tab")) ? parameters.get("tab") : defaultTab;
  if (currentTab === "jobs") restoreView(parameters);
  renderTab();
}

/** Show the tab and view of the query string `query`, as a new history entry, at its last scroll offset. */
export function navigateTo(query) {
  scrollOffsetsByQuery.set(location.search, query === location.search ? 0 : scrollY);
  if (query !== location.search) history.pushState(null, "", query + location.hash);
  restoreLocation();
  scrollTo(0, scrollOffsetsByQuery.get(query) ?? 0);
}

/** Set the form fields that `fieldValues` names, and show the resulting view in the current history entry. */
export function updateView(fieldValues = {}) {
  for (const [name, value] of Object.entries(fieldValues)) viewForm.elements[name].value = value;
  history.replaceState(null, "", buildViewQuery() + location.hash);
  renderTab();
}

/** Show `count` on the link to `tab`, or nothing if it is 0. */
export function renderTabCount(tab, count) {
  findElement(`#${tab}-tab .tab-count`).textContent = count > 99 ? "99+" : count || "";
}

function handleLinkClick(event) {
  const link = event.target.closest("a[href]:not([target], [download])");
  const isTabLink = link?.pathname === location.pathname && link.search.startsWith("?tab=");
  if (!isTabLink || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  navigateTo(link.search);
}

/** Show the tab and view in the URL, and follow the form, the links to tabs, and Back and Forward. */
export function initNavigation() {
  restoreLocation();
  document.addEventListener("click", handleLinkClick);
  viewForm.addEventListener("input", () => updateView());
  // The "reset" event fires before the fields are reset, and a reset doesn't clear hidden inputs.
  viewForm.addEventListener("reset", () => setTimeout(updateView, 0, { unsaid: "" }));
  viewForm.addEventListener("submit", (event) => event.preventDefault());
  window.addEventListener("popstate", restoreLocation);
  window.addEventListener("pageshow", ({ persisted }) => persisted && restoreLocation());
}
