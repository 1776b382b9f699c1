// Sorts tables by column. Clicks on a header cycle through its initial direction, the opposite, and the default order.
import { findElement, findElements, reconcileChildren } from "./dom.js";

const OPPOSITE_DIRECTIONS = { ascending: "descending", descending: "ascending" };
const collator = new Intl.Collator();

const compareValues = (left, right) => (typeof left === "string" ? collator.compare(left, right) : left - right);

/** Return a copy of `items`, stably sorted by `getValue` in `direction`. Items whose value is undefined come last. */
export function sortItems(items, getValue, direction) {
  const sign = direction === "ascending" ? 1 : -1;
  const itemsWithValue = items.filter((item) => getValue(item) !== undefined);
  const itemsWithoutValue = items.filter((item) => getValue(item) === undefined);
  itemsWithValue.sort((left, right) => sign * compareValues(getValue(left), getValue(right)));
  return [...itemsWithValue, ...itemsWithoutValue];
}

/** Set `aria-sort` to `direction` on the header of the `sortKey` column, and clear it on the other headers. */
export function renderSortIndicator(table, sortKey, direction) {
  for (const button of findElements("[data-sort]", table)) {
    button.parentNode.ariaSort = button.dataset.sort === sortKey ? direction : null;
  }
}

/** Call `listener(sortKey, direction)` when a header of `table` is clicked. Both are "" for the default order. */
export function addSortListener(table, listener) {
  table.tHead.addEventListener("click", ({ target }) => {
    const button = findElement("[data-sort]", target.closest("th") ?? target);
    if (!button) return;
    const { sort: sortKey, initialDirection } = button.dataset;
    const currentDirection = button.parentNode.ariaSort;
    if (currentDirection === OPPOSITE_DIRECTIONS[initialDirection]) listener("", "");
    else listener(sortKey, currentDirection ? OPPOSITE_DIRECTIONS[currentDirection] : initialDirection);
  });
}

function getRowSortValue(row, sortKey) {
  return sortKey === "title" ? findElement(".job, .subject", row)?.textContent.trim() : +row.dataset[sortKey];
}

/** Return `rows` sorted as the indicator in the header of `table` says, or unchanged if it has none. */
export function sortRowsByIndicator(table, rows) {
  const button = findElement("[aria-sort] button", table);
  return button
    ? sortItems(rows, (row) => getRowSortValue(row, button.dataset.sort), button.parentNode.ariaSort)
    : rows;
}

/** Whenever a header of `table` is clicked, update its indicator and call `render`. By default, that sorts the rows. */
export function makeTableSortable(table, render) {
  const defaultRows = [...table.tBodies[0].rows];
  render ??= () => reconcileChildren(table.tBodies[0], sortRowsByIndicator(table, defaultRows));
  addSortListener(table, (sortKey, direction) => {
    renderSortIndicator(table, sortKey, direction);
    render();
  });
}
