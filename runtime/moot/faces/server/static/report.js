// A finished run's report, in a frame where no script runs and nothing loads.

import { byId, element } from "./dom.js";

const frame = byId("report");
const loaded = new Promise((resolve) => (frame.onload = resolve));
const sizes = new ResizeObserver(([{ target }]) => (frame.style.height = `${target.offsetHeight + 2}px`));
frame.src = "/page/frame.html";

export async function showReport(html, signal) {
  await loaded;
  signal.throwIfAborted();
  frame.contentDocument.documentElement.innerHTML = html;
  frame.hidden = false;
  // The frame is as tall as the report, so that there is one thing to scroll.
  sizes.disconnect();
  sizes.observe(frame.contentDocument.documentElement);
}

export function saveReport(html, name) {
  const link = element("a");
  [link.href, link.download] = [URL.createObjectURL(new Blob([html], { type: "text/html" })), name];
  link.click();
  URL.revokeObjectURL(link.href);
}
