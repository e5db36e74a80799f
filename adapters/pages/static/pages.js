// The pages work without this script. It adds live updates, the form's preview and the reader's time zone.
"use strict";

const REFRESH_MS = 2000;
const TYPING_PAUSE_MS = 200;
const NOTICE_MS = 8000;
const ANSWER_WITHIN_MS = 15000;
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

function showLocalTimes(root) {
  for (const time of root.querySelectorAll("time[data-local]")) {
    const moment = new Date(time.dateTime);
    if (moment.getTimezoneOffset() === 0) continue;
    const day = moment.toLocaleDateString("en-GB", { weekday: "short", day: "numeric", month: "short" });
    const clock = moment.toLocaleTimeString("en-GB", { timeStyle: moment.getSeconds() ? "medium" : "short" });
    time.textContent = `${day.replace(",", "")}, ${clock} your time`;
    time.title = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

async function fetchPage(url, options) {
  const response = await fetch(url, { ...options, headers: { "Timekept-Refresh": "1" } });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  showLocalTimes(page);
  return { page, signedOut: response.redirected };
}

// Changes only what differs. Fields, folds and a form on its way stay as the reader left them.
function morph(current, fresh) {
  const focused = document.activeElement;
  Idiomorph.morph(current, fresh, {
    callbacks: {
      beforeNodeMorphed: (node) => !node.matches?.("input:not([type=hidden]), select, textarea, [aria-busy]"),
      beforeAttributeUpdated: (name) => name !== "open",
    },
  });
  if (focused.id && document.activeElement !== focused) {
    document.getElementById(focused.id)?.focus({ preventScroll: true });
  }
}

function showPulse(text, tone) {
  const pulse = document.getElementById("pulse");
  Object.assign(pulse, { textContent: text, className: `pulse ${tone}`, hidden: !text });
}

function readerIsBusy() {
  return document.querySelector("dialog[open]") || getSelection().type === "Range";
}

async function refresh(main) {
  if (readerIsBusy()) return showPulse("Updates held", "quiet");
  try {
    const { page, signedOut } = await fetchPage(location.href, { signal: AbortSignal.timeout(ANSWER_WITHIN_MS) });
    if (signedOut) return location.reload();
    const fresh = page.querySelector("main:not([data-failed])");
    if (!fresh) throw new Error("The answer is not this page.");
    if (!readerIsBusy()) morph(main, fresh);
    showPulse("Live", "good");
  } catch {
    showPulse("Reconnecting", "warn");
  }
}

async function keepLive(main) {
  showPulse("Live", "good");
  while (main.hasAttribute("data-live")) {
    await sleep(REFRESH_MS);
    if (!document.hidden) await refresh(main);
  }
  showPulse("", "");
}

function showErrors(form, page) {
  for (const error of form.querySelectorAll(".error")) {
    error.textContent = page.getElementById(error.id).textContent;
    if (error.textContent) error.closest("details")?.setAttribute("open", "");
    const field = error.parentElement.querySelector(":scope > [id^=field-], .pair > [id^=field-]");
    if (field) field.ariaInvalid = error.textContent ? "true" : null;
  }
}

function keepPreviewed(form) {
  let latest;
  // The browser refuses a half-typed date, which must then be in sight.
  form.addEventListener("invalid", ({ target }) => target.closest("details")?.setAttribute("open", ""), true);
  form.addEventListener("input", async () => {
    const once = form.elements["calendar.at"];
    if (once.validity.badInput && !once.offsetParent) once.value = once.defaultValue;
    latest?.abort();
    const { signal } = (latest = new AbortController());
    await sleep(TYPING_PAUSE_MS);
    const body = new URLSearchParams([...new FormData(form), ["preview", "1"]]);
    const preview = document.getElementById("preview");
    try {
      const { page } = await fetchPage(form.action, { method: "POST", body, signal });
      signal.throwIfAborted();
      showErrors(form, page);
      morph(preview, page.getElementById("preview"));
    } catch {
      // The old preview would be of another schedule.
      if (!signal.aborted) preview.textContent = "The preview could not be loaded. Your session may have ended.";
    }
  });
  const zones = ["UTC", ...Intl.supportedValuesOf("timeZone")];
  document.getElementById("zones").append(...zones.map((zone) => new Option(zone)));
}

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), ANSWER_WITHIN_MS);
});

addEventListener("pageshow", (event) => event.persisted && location.reload());

document.addEventListener("click", ({ target }) => {
  target.closest("[data-dismiss]")?.parentElement.remove();
  const opener = target.closest("[commandfor]");
  if (opener && !("command" in opener)) document.getElementById(opener.getAttribute("commandfor")).showModal();
});

showLocalTimes(document);
document.querySelector("#refusal, [aria-invalid]")?.focus();
document.querySelectorAll("main[data-live]").forEach(keepLive);
document.querySelectorAll("form[data-previewed]").forEach(keepPreviewed);
setTimeout(() => document.querySelector(".toast.good")?.remove(), NOTICE_MS);
