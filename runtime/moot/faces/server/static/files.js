// Files as context, in the form that `--file` gives them, so that findings can name their lines.

/** Throws if the file is not text, or has more than `room` characters. */
export async function fileSection(file, room, limit) {
  const tooLarge = `the context may have ${limit.toLocaleString()} characters, and it does not fit.`;
  // No character takes more than four bytes, so a larger file need not be read.
  if (file.size > 4 * room) throw new Error(tooLarge);
  const lines = decode(new Uint8Array(await file.arrayBuffer())).replace(/\r?\n$/, "").split(/\r?\n/);
  const section = `=== file: ${file.name} ===\n${lines.map((line, index) => `${index + 1}| ${line}\n`).join("")}`;
  if (section.length > room) throw new Error(tooLarge);
  return section;
}

function decode(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {}
  throw new Error("it is not UTF-8 text. If it is text, save it as UTF-8.");
}
