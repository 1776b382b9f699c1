// The pay chart: a histogram of pay for each category of job, all on the same axis of day rates.
import { createElement, findElement } from "./dom.js";
import { filterJobs, toDayRate } from "./filters.js";
import { allJobs, reportData } from "./jobs.js";

const BIN_COUNT = 20;
const EDGE_FRACTION = 0.12; // A label this near the end of the axis starts or ends at its line.
const PAY_CATEGORIES = {
  outside: "Outside IR35",
  inside: "Inside IR35",
  contract: "Contract",
  permanent: "Permanent",
  unknown: "Not stated",
};

function formatCurrency(amount) {
  const currencyOptions = { style: "currency", currency: reportData.currency, currencyDisplay: "narrowSymbol" };
  return amount.toLocaleString("en", { ...currencyOptions, maximumFractionDigits: 0 });
}

const getDayRate = (posting) => posting.midpoint_day_rate;

function getPayCategory({ engagement, ir35 }) {
  if (engagement === "permanent") return PAY_CATEGORIES.permanent;
  return PAY_CATEGORIES[ir35 ?? engagement] ?? PAY_CATEGORIES.unknown;
}

function computeMedian(sortedRates) {
  return (sortedRates[(sortedRates.length - 1) >> 1] + sortedRates[sortedRates.length >> 1]) / 2;
}

// Outliers above twice the upper quartile don't extend the axis. They are counted in the last bin.
// The maximum is a round amount for the period that `view` selects.
function computeAxisMax(sortedRates, view) {
  const upperQuartile = sortedRates[Math.floor((sortedRates.length - 1) * 0.75)];
  const maxInlier = sortedRates.findLast((rate) => rate <= 2 * upperQuartile);
  const step = toDayRate(10 ** Math.floor(Math.log10(maxInlier / toDayRate(2, view))), view);
  return Math.ceil(maxInlier / step) * step;
}

// Create a label that is centred on the line at `rate`, as far as the chart's edges allow.
function createLineLabel(text, className, rate, axisMax) {
  const label = createElement("span", { className: `line-label ${className}`, ariaHidden: true }, text);
  const fraction = Math.min(1, rate / axisMax);
  const anchorFraction = fraction < EDGE_FRACTION || fraction > 1 - EDGE_FRACTION ? Math.round(fraction) : 0.5;
  Object.assign(label.style, { left: `${100 * fraction}%`, translate: `${-100 * anchorFraction}%` });
  return label;
}

// Create an SVG histogram, with labelled vertical lines at the median and, unless it is 0, at `referenceRate`.
function createHistogram(sortedRates, axisMax, referenceRate, formatRate) {
  const binCounts = Array(BIN_COUNT).fill(0);
  for (const rate of sortedRates) binCounts[Math.min(BIN_COUNT - 1, Math.floor((rate / axisMax) * BIN_COUNT))]++;
  const maxCount = Math.max(...binCounts);
  const pathData = binCounts.map((count, binIndex) => `M${binIndex},1v${(-0.9 * count) / maxCount}h.9V1z`).join("");
  function buildLineMarkup(rate, className) {
    const x = Math.min(1, rate / axisMax) * BIN_COUNT;
    return `<line class="${className}" x1="${x}" x2="${x}" y2="1"/>`;
  }
  const lines = [[computeMedian(sortedRates), "median"], ...(referenceRate ? [[referenceRate, "reference"]] : [])];
  const lineMarkup = lines.map(([rate, className]) => buildLineMarkup(rate, className)).join("");
  const labels = lines.map(([rate, className]) => createLineLabel(formatRate(rate), className, rate, axisMax));
  // Only numbers and constants are interpolated, so the markup needs no escaping.
  const innerHTML = `<svg viewBox="0 0 ${BIN_COUNT} 1" preserveAspectRatio="none" aria-hidden="true"><path d="${pathData}"/>${lineMarkup}</svg>`;
  return createElement("div", {}, ...labels, createElement("div", { innerHTML }));
}

// Create a captioned histogram, with the percentile rank of `referenceRate`. Its labels are for
// `selectedPeriod`, except that a permanent job's pay is never quoted by the day.
function createFigure(category, sortedRates, axisMax, referenceRate, selectedPeriod) {
  const period = category === PAY_CATEGORIES.permanent && selectedPeriod === "day" ? "year" : selectedPeriod;
  const periodLabel = period === "hour" ? "an hour" : `a ${period}`;
  const formatRate = (dayRate) => formatCurrency(dayRate * reportData.working_days_per_period[period]);
  const caption = createElement(
    "figcaption",
    {},
    createElement("b", {}, category),
    ` (${sortedRates.length}): median ${formatRate(computeMedian(sortedRates))} ${periodLabel}`,
  );
  const tickLabels = [0, 0.5, 1].map((fraction) => formatRate(fraction * axisMax));
  if (sortedRates.at(-1) > axisMax) tickLabels[2] += "+";
  const ticks = tickLabels.map((label) => createElement("span", {}, label));
  const axis = createElement("p", { className: "muted scale" }, ...ticks);
  const figure = createElement(
    "figure",
    {},
    caption,
    createHistogram(sortedRates, axisMax, referenceRate, formatRate),
    axis,
  );
  if (referenceRate) {
    const lowerCount = sortedRates.filter((rate) => rate < referenceRate).length;
    const percentile = Math.round((100 * lowerCount) / sortedRates.length);
    const comparison = `${percentile}% of these pay less than ${formatRate(referenceRate)} ${periodLabel}.`;
    figure.append(createElement("p", {}, comparison));
  }
  return figure;
}

// Return the first of `postings` with pay in each category. A job both inside and outside IR35 counts once in each.
function selectPostingPerCategory(postings) {
  return Object.values(PAY_CATEGORIES)
    .map((category) => postings.find((posting) => getDayRate(posting) && getPayCategory(posting) === category))
    .filter(Boolean);
}

/** Render the histograms for the jobs that match `view`, ignoring its pay filter. */
export function renderPayChart(view) {
  // The pay filter would truncate the distribution, so it serves only as the default reference rate.
  const { matches } = filterJobs(allJobs, { ...view, pay: "" });
  const referenceRate = Math.max(0, toDayRate(view.rate || view.pay, view));
  findElement("#chart-period").textContent = view.per;
  const sortedPostings = [...matches]
    .filter(([job]) => !job.is_excluded)
    .flatMap(([, postings]) => selectPostingPerCategory(postings))
    .sort((left, right) => getDayRate(left) - getDayRate(right));
  const axisMax = sortedPostings.length && computeAxisMax(sortedPostings.map(getDayRate), view);
  const figures = [];
  for (const category of Object.values(PAY_CATEGORIES)) {
    const sortedRates = sortedPostings.filter((posting) => getPayCategory(posting) === category).map(getDayRate);
    if (sortedRates.length) figures.push(createFigure(category, sortedRates, axisMax, referenceRate, view.per));
  }
  const legendLabels = { bars: "Number of jobs", median: "Median", ...(referenceRate && { reference: "Your rate" }) };
  const legendItems = Object.entries(legendLabels).map(([className, text]) =>
    createElement("span", { className }, text),
  );
  const legendChildren = figures.length ? legendItems : [`No job in view gives its pay in ${reportData.currency}.`];
  findElement("#figures").replaceChildren(
    createElement("p", { className: "muted legend" }, ...legendChildren),
    ...figures,
  );
}
