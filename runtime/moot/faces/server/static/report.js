// A finished run's report, in a frame where no script runs and nothing loads.

import { byId, element } from "./dom.js";

const frame = byId("report");
const loaded = new Promise((resolve) => (frame.onload = resolve));
frame.src = "/page/frame.html";

export async function showReport(html, signal) {
  await loaded;
  signal.throwIfAborted();
  frame.contentDocument.documentElement.innerHTML = html;
  frame.hidden = false;
  frame.contentWindow.scrollTo(0, 0);
}

export function saveReport(html, name) {
  const link = element("a");
  [link.href, link.download] = [URL.createObjectURL(new Blob([html], { type: "text/html" })), name];
  link.click();
  URL.revokeObjectURL(link.href);
}
