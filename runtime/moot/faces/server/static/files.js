// Files as context. The server numbers them and hides their secrets, as it does for `--file`.
import { post } from "./api.js";

/** The files that were added to the context box. Their own text never goes into the box or the tab's storage. */
export class AddedFiles {
  /** Each has `name`, `content`, and the filtered `text` that was put into the box. */
  #files = [];

  /** Add files to the box, which may have `limit` characters. Returns a sentence for each thing to report. */
  async addTo(box, files, limit) {
    const tooLarge = `the context may have ${limit.toLocaleString()} characters, and it does not fit.`;
    const [fresh, remarks] = [[], []];
    const leaveOut = (name, why) => remarks.push(`${name} was left out: ${why}`);
    for (const file of files) {
      try {
        // No character takes more than four bytes, so a larger file need not be read.
        if (file.size > 4 * limit) throw new Error(tooLarge);
        fresh.push({ name: file.name, content: decode(new Uint8Array(await file.arrayBuffer())) });
      } catch (error) {
        leaveOut(file.name, error.message);
      }
    }
    if (!fresh.length) return remarks;

    // The earlier files go along, since a value from one file may have to be hidden in another.
    const all = [...this.#files.filter(({ name }) => box.value.includes(name)), ...fresh];
    const answer = await post("/v1/files", { files: all.map(({ name, content }) => ({ name, content })) });
    for (const [index, file] of all.entries()) {
      const { text, problem, hasSecrets } = answer.files[index];
      if (file.text !== undefined) {
        if (text && file.text) box.value = box.value.replace(file.text, () => text);
        file.text &&= text;
        continue;
      }
      const fits = box.value.length + text.length < limit;
      file.text = fits ? text : "";
      if (problem || !fits) leaveOut(file.name, problem ?? tooLarge);
      else box.value += box.value ? `\n${text}` : text;
      if (file.text && hasSecrets) remarks.push(`The secrets in ${file.name} were replaced by placeholders.`);
    }
    this.#files = all;
    return remarks;
  }
}

function decode(bytes) {
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()] ?? "utf-8";
  try {
    const text = new TextDecoder(encoding, { fatal: true }).decode(bytes);
    if (!text.includes("\0")) return text;
  } catch {}
  throw new Error("it is not UTF-8 text. If it is text, save it as UTF-8.");
}
