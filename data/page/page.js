// Users' text reaches the page through text nodes only.
const $ = (id) => document.getElementById(id);
const dialog = document.querySelector("dialog");
const stored = (key, otherwise) => JSON.parse(localStorage.getItem(key)) ?? otherwise;
let adverts = stored("adverts", []);
let place = Math.min(stored("place", 0), Math.max(adverts.length - 1, 0));
let shown = null; // what /review gave for the advert on the page
let current = 0;
let choose = null; // what to do with a concept from the dialog

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function ask(path, body) {
  const file = body instanceof Blob;
  const headers = { "Content-Type": file ? "application/octet-stream" : "application/json" };
  const response = await fetch(path, body && { method: "POST", headers, body: file ? body : JSON.stringify(body) });
  if (!response.ok) throw new Error((await response.json()).detail);
  return response;
}
const json = async (...request) => (await ask(...request)).json();

// Each verdict has its own entry, so that two tabs cannot write over each other's.
const keyOf = (row) => `verdict ${JSON.stringify([row.sentence, row.uri || row.label])}`;
const verdicts = () => Object.keys(localStorage).filter((key) => key.startsWith("verdict ")).sort().map((key) => stored(key));

function rows() {
  const sentences = new Set(shown.sentences.map((each) => each.text));
  return [...shown.results, ...verdicts().filter((row) => !row.uri && sentences.has(row.sentence))];
}

function judge(row, verdict, label = row.label) {
  const { sentence, evidence, score, uri } = row;
  // To accept a negated or incidental mention is to say that it is asked for.
  const role = ["negated", "context"].includes(row.role) ? "required" : row.role;
  localStorage.removeItem(keyOf(row));
  const own = { id: adverts[place].id, sentence, evidence, label, verdict, role, score, uri };
  if (verdict) localStorage.setItem(keyOf(own), JSON.stringify(own));
  move(verdict ? 1 : 0);
}

function move(step) {
  current = Math.max(0, Math.min(current + step, rows().length - 1));
  draw();
  $("results").children[current]?.focus();
}

// A sentence comes without its markup, and with the place in the advert of each of its characters.
function drawAdvert() {
  const advert = [...shown.text]; // the service counts code points
  const runs = [];
  let done = -1;
  for (const { text, origins } of shown.sentences) {
    if (runs.length) runs.push({ text: /[\n<]/.test(advert.slice(done + 1, origins[0]).join("")) ? "\n" : " " });
    [...text].forEach((character, place) => {
      const at = origins[place];
      if (at <= done) return; // the pieces of a long sentence overlap
      const covers = (row) => row?.start <= at && at < row.end;
      const number = covers(shown.results[current]) ? current : shown.results.findIndex(covers);
      if (runs.at(-1)?.number === number) runs.at(-1).text += character;
      else runs.push({ number, text: character });
    });
    done = origins.at(-1);
  }
  const drawn = ({ number, text }) => {
    const row = shown.results[number];
    const className = `${row?.role}${number === current ? " current" : ""}`;
    const onclick = () => move(number - current);
    return row ? element("mark", { className, title: `${row.label} (${row.role})`, onclick }, text) : text;
  };
  $("advert").replaceChildren(...runs.map(drawn));
}

function drawRow(row, number) {
  const judged = stored(keyOf(row), {});
  const replaced = judged.verdict && judged.label !== row.label;
  const said = !row.uri ? "added" : replaced ? `replaced by ${judged.label}` : { yes: "accepted", no: "rejected" }[judged.verdict];
  const about = [row.evidence && `“${row.evidence}”`, row.score?.toFixed(2), said].filter(Boolean).join(" · ");
  const role = element("span", { className: `role ${row.role}` }, row.role);
  const button = (key, name) => element("button", { onclick: () => ((current = number), keys[key]()) }, name);
  const buttons = judged.verdict ? [button("u", "Undo")] : [button("y", "Accept"), button("n", "Reject"), button("r", "Replace")];
  const words = element("div", {}, element("b", {}, row.label), " ", role, element("small", {}, about));
  const item = element("li", { tabIndex: -1, className: number === current ? "current" : "" }, words, ...buttons);
  item.dataset.verdict = replaced ? "no" : (judged.verdict ?? "");
  return item;
}

function draw() {
  const count = verdicts().length;
  $("download").textContent = `Download corrections (${count})`;
  $("download").disabled = !count;
  document.querySelector("main").hidden = !shown;
  if (!shown) return;
  drawAdvert();
  $("results").replaceChildren(...(rows().length ? rows().map(drawRow) : ["No skill was found."]));
}

function occupationOf([best]) {
  if (!best) return "No occupation was found for this title.";
  const sure = best.confidence === null ? "" : `, confidence ${best.confidence.toFixed(2)}`;
  const broader = best.sure_code && best.sure_code !== best.code ? ` Sure only of: ${best.sure_label}.` : "";
  return `Occupation: ${best.label} (${best.code})${sure}.${broader}`;
}

async function open(wanted) {
  if (!adverts[wanted]) return;
  const advert = adverts[(place = wanted)];
  localStorage.setItem("place", place);
  const title = advert.title || advert.text.trim().split(/\n|\. /)[0].slice(0, 100);
  const [[review], [job]] = await Promise.all([
    json("review", { texts: [advert.text] }),
    json("occupation", { texts: [title], top: 1 }),
  ]);
  if (advert !== adverts[place]) return;
  review.results.sort((one, other) => one.start - other.start);
  [shown, current] = [review, 0];
  $("status").textContent = "";
  $("place").textContent = `Advert ${place + 1} of ${adverts.length}`;
  $("heading").textContent = advert.title;
  $("occupation").textContent = occupationOf(job.results);
  $("previous").disabled = !place;
  $("next").disabled = place === adverts.length - 1;
  $("entry").open = false;
  move(0);
}

async function take(more, keep) {
  if (!more.length) throw new Error("The file holds no adverts.");
  const all = [...keep, ...more];
  localStorage.setItem("adverts", JSON.stringify(all));
  adverts = all;
  await open(keep.length);
}

async function search(first = []) {
  const query = $("query").value;
  const found = query.trim() ? await json(`concepts?q=${encodeURIComponent(query)}`) : first;
  if (query !== $("query").value) return;
  const item = ({ label, description = "" }) =>
    element("li", {}, element("button", { onclick: () => setTimeout(choose, 0, label) }, label, element("small", {}, description)));
  $("found").replaceChildren(...found.map(item));
}

function pick(asking, then, first = [], withSentence = false) {
  choose = then;
  $("asking").textContent = asking;
  $("query").value = "";
  $("where").hidden = !withSentence;
  dialog.showModal();
  return search(first.map((label) => ({ label })));
}

function add() {
  const evidence = getSelection().toString().trim();
  const texts = shown.sentences.map((each) => each.text);
  const inside = evidence && texts.find((text) => text.includes(evidence));
  $("sentence").replaceChildren(...texts.map((text) => new Option(text, text)));
  $("sentence").value = inside || rows()[current]?.sentence || texts[0];
  const added = (label) => judge({ sentence: $("sentence").value, evidence: inside ? evidence : "", role: "required", label }, "yes");
  return pick("The skill to add", added, [], true);
}

const onRow = (act) => () => rows()[current] && act(rows()[current]);
const keys = {
  ArrowDown: () => move(1),
  j: () => move(1),
  ArrowUp: () => move(-1),
  k: () => move(-1),
  y: onRow((row) => judge(row, "yes")),
  n: onRow((row) => judge(row, row.uri ? "no" : "")),
  u: onRow((row) => judge(row, "")),
  r: onRow((row) => pick(`In place of “${row.label}”`, (label) => judge(row, "yes", label), row.alternatives)),
  a: add,
  p: () => open(place - 1),
  l: () => open(place + 1),
  "/": () => pick("Look a skill up", () => {}),
};

addEventListener("keydown", async (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (dialog.open) {
    if (event.target.matches("select")) return;
    const stops = [$("query"), ...$("found").querySelectorAll("button")];
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const entered = event.key === "Enter" && event.target === $("query");
    if (step || entered) event.preventDefault();
    if (step) stops[stops.indexOf(event.target) + step]?.focus();
    if (entered && $("query").value) await search();
    if (entered) $("found").querySelector("button")?.click();
  } else if (keys[event.key] && (shown || event.key === "/") && !event.target.matches("input, textarea")) {
    event.preventDefault();
    await keys[event.key]();
  }
});
for (const kind of ["error", "unhandledrejection"]) {
  addEventListener(kind, (event) => ($("status").textContent = (event.reason ?? event).message));
}
addEventListener("storage", draw);

$("paste").onsubmit = (event) => {
  event.preventDefault();
  return take([{ id: `pasted ${Date.now()}`, title: $("title").value, text: $("text").value }], adverts);
};
$("file").onchange = async () => {
  const [file] = $("file").files;
  $("file").value = "";
  const { limits } = await json("health");
  if (file.size > limits.bytes) throw new Error(`A file may have at most ${limits.bytes.toLocaleString("en")} bytes.`);
  await take(await json(`adverts?name=${encodeURIComponent(file.name)}`, file), []);
};
$("download").onclick = async () => {
  const href = URL.createObjectURL(await (await ask("corrections", verdicts())).blob());
  element("a", { href, download: "corrections.csv" }).click();
};
$("clear").onclick = () => {
  if (!confirm("Forget all adverts and verdicts in this browser?")) return;
  localStorage.clear();
  location.reload();
};
let typing;
$("query").oninput = () => {
  clearTimeout(typing);
  typing = setTimeout(search, 200);
};
$("close").onclick = () => dialog.close();
Object.entries({ previous: "p", next: "l", add: "a", look: "/" }).forEach(([id, key]) => ($(id).onclick = keys[key]));
draw();
open(place);
