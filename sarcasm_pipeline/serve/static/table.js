// The form for a spreadsheet, and the pictures that it names.

import {Answer} from "./answer.js";
import {$} from "./elements.js";
import {asJson, copies, send} from "./requests.js";
import {showScored} from "./scored.js";
import {counted} from "./wording.js";

const SUFFIXES = $("table-file").dataset.suffixes.split(",");
const answer = new Answer("table");
const pictures = new Map();  // By name, so that a picture that is dropped again replaces itself
let table;

const isPicture = file => file.type.startsWith("image/");
const isRead = file => SUFFIXES.some(suffix => file.name.toLowerCase().endsWith(suffix));
// A spreadsheet that sarc does not read is sent too, for the server's advice on how to save it.
export const isTable = file => isRead(file) || /\.(xls|ods|numbers)$/i.test(file.name);

export async function takeTable(files) {
  try {
    const tables = files.filter(file => !isPicture(file));
    if (tables.length > 1) throw new Error("Give one spreadsheet at a time, with its pictures if it names any.");
    const copied = await copies(files);
    if (table && tables.length && tables[0].name !== table.name) pictures.clear();  // They were the other one's.
    for (const file of copied) isPicture(file) ? pictures.set(file.name, file) : table = file;
  } catch (error) {
    return answer.fail(error);
  }
  const chosen = [table?.name, pictures.size && counted(pictures.size, "picture")];
  $("table-name").textContent = chosen.filter(Boolean).join(" and ");
  if (table) $("table-form").requestSubmit();
}

async function score(signal) {
  if (!table) throw new Error("Choose a spreadsheet first.");
  try {
    return await asJson(await send("table", [
      ["table", table],
      ...$("columns").value.split("\n").map(line => ["column", line]),
      ...$("no-pictures").checked ? [["column", "image="]] : [...pictures.values()].map(file => ["image", file]),
    ], signal));
  } catch (error) {
    if (error.message.includes("--column")) $("columns-field").open = true;
    throw error;
  }
}

$("table-form").addEventListener("submit", event => {
  event.preventDefault();
  answer.work("Scoring…", score, scored => showScored(scored, table.name));
});
for (const id of ["columns", "no-pictures"]) $(id).addEventListener("input", () => answer.clear());
$("table-file").addEventListener("change", () => {
  if ($("table-file").files.length) takeTable([...$("table-file").files]);
  $("table-file").value = "";  // So that the same file can be chosen again
});
