// A finished run's report, in a frame where no script runs and nothing loads.

import { byId, element } from "./dom.js";
import { inPageWords } from "./remedies.js";

const frame = byId("report");
const loaded = new Promise((resolve) => (frame.onload = resolve));
const sizes = new ResizeObserver(([{ target }]) => (frame.style.height = `${target.offsetHeight + 2}px`));
frame.src = "/page/frame.html";

export async function showReport(html, signal) {
  await loaded;
  signal.throwIfAborted();
  frame.contentDocument.documentElement.innerHTML = html;
  frame.contentDocument.querySelectorAll(".advice").forEach(reword);
  frame.contentDocument.querySelectorAll(".commands").forEach(foldAway);
  frame.hidden = false;
  // The frame is as tall as the report, so that there is one thing to scroll.
  sizes.disconnect();
  sizes.observe(frame.contentDocument.documentElement);
}

/** A report is written for any reader, so its advice names flags and commands. */
function reword(advice) {
  const asWritten = (node) => (node.nodeName === "CODE" ? `\`${node.textContent}\`` : node.textContent);
  const original = [...advice.childNodes].map(asWritten).join("");
  const text = inPageWords(original);
  if (text === original) return;
  if (!text) return advice.parentNode.remove();
  advice.replaceChildren(...text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", "", part) : part)));
}

function foldAway(commands) {
  const folded = element("details", "", element("summary", "", "Commands for a terminal"));
  commands.replaceWith(folded);
  folded.append(commands);
}

export function saveReport(html, name) {
  const link = element("a");
  [link.href, link.download] = [URL.createObjectURL(new Blob([html], { type: "text/html" })), name];
  link.click();
  URL.revokeObjectURL(link.href);
}
