// Entry point of the timetable. The next booking is chosen by the browser's clock, as the page may be an hour old.
import { findElement, findElements } from "./dom.js";
import { DAY_MS, HOUR_MS, initPage, scheduleUpdates } from "./page.js";

// The Swedish locale formats dates as ISO 8601, such as 2027-01-31.
const clubDateFormat = new Intl.DateTimeFormat("sv", { timeZone: findElement("#bookings").dataset.zone });

// Label the sections for today and tomorrow, and hide each section that has no visible booking.
function renderDaySections(nowMs) {
  const today = clubDateFormat.format(nowMs);
  const tomorrow = new Date(Date.parse(today) + DAY_MS + HOUR_MS).toISOString().slice(0, today.length);
  const prefixesByDate = { [today]: "Today, ", [tomorrow]: "Tomorrow, " };
  for (const section of findElements(".day")) {
    findElement("h2 span", section).textContent = prefixesByDate[section.dataset.date] ?? "";
    section.hidden = findElements(".booking", section).every((booking) => booking.hidden);
  }
}

// Hide the bookings that have ended, and highlight those in progress and the next to start.
function renderBookings() {
  const nowMs = Date.now();
  const bookings = findElements(".day .booking");
  const nextBooking = bookings.find((booking) => Date.parse(booking.dataset.start) > nowMs);
  for (const booking of bookings) {
    const hasStarted = Date.parse(booking.dataset.start) <= nowMs;
    booking.hidden = Date.parse(booking.dataset.end) <= nowMs;
    booking.classList.toggle("next", hasStarted || booking === nextBooking);
    findElement(".booking-status", booking).textContent = booking === nextBooking ? "Next" : hasStarted ? "Now" : "";
  }
  findElement("#no-bookings").hidden = bookings.some((booking) => !booking.hidden);
  renderDaySections(nowMs);
}

async function copyFeedUrl({ currentTarget: button }) {
  const urlElement = findElement("#feed-address");
  try {
    await navigator.clipboard.writeText(urlElement.textContent);
    button.textContent = "Copied";
  } catch {
    urlElement.hidden = false; // The clipboard is unavailable, so show the URL for manual copying.
  }
}

// If the template gave no feed URL, an unencrypted page served over HTTP uses timetable.ics in its own directory.
function initFeedControls() {
  const urlElement = findElement("#feed-address");
  if (!urlElement.textContent && location.protocol !== "file:" && !window.decryptedPage) {
    urlElement.textContent = new URL("timetable.ics", location).href;
  }
  findElement("#subscribe").href = urlElement.textContent.replace(/^https?:/, "webcal:");
  findElement("#feed").hidden = !urlElement.textContent;
  findElement("#copy").addEventListener("click", copyFeedUrl);
}

initPage();
scheduleUpdates(renderBookings);
initFeedControls();
document.body.classList.add("ready");
