// SURFACES has each face or unmapped photo, worst first, as [its words, the number of its element, its figures].

const all = (selector) => [...document.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);
const pageStyle = document.head.appendChild(document.createElement("style"));
const unfiltered = new Map(); // what each sum and each worst result held before any filter

/** Returns a test of a surface's words. All typed words must be there, and commas separate alternatives.
 * A number belongs to the word before it, as in "pier 1". */
function matcher(typed) {
  const pattern = (word) => {
    const literal = word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");
    // "reviewed" must not find "unreviewed", nor "1" find "12".
    return new RegExp(`${/^\p{L}/u.test(word) ? "(?<!\\p{L})" : "(?<!\\d)0*"}${literal}${/\d$/.test(word) ? "(?!\\d)" : ""}`, "iu");
  };
  const choices = typed.split(",").map((choice) => (choice.match(/\S+(?: \d+(?!\S))?/g) ?? []).map(pattern)).filter((words) => words.length);
  return (text) => !choices.length || choices.some((words) => words.every((word) => word.test(text)));
}

/** Returns the totals and the worst surface of the shown surfaces: at 0 for all of them, and then for each element. */
function addUp(shown) {
  const groups = [];
  for (const number of shown) {
    const [, element, figures] = SURFACES[number];
    for (const index of [0, element]) {
      const { totals } = (groups[index] ??= { totals: new Map(), worst: number });
      for (const [name, figure] of Object.entries(figures)) totals.set(name, (totals.get(name) ?? 0) + figure);
    }
  }
  return groups;
}

function showSums(groups) {
  const total = (node, name) => groups[node.dataset.in ?? 0]?.totals.get(name) ?? 0;
  for (const node of all("[data-sum], [data-first]")) {
    if (!unfiltered.has(node)) unfiltered.set(node, [...node.childNodes]);
    const { sum, first, decimals = 0, otherwise = "" } = node.dataset;
    if (!groups) node.replaceChildren(...unfiltered.get(node));
    else if (sum) {
      const digits = { minimumFractionDigits: decimals, maximumFractionDigits: decimals };
      node.replaceChildren(total(node, sum).toLocaleString("en", digits));
    } else {
      const cell = document.querySelector(`#index [data-of="${groups[node.dataset.in ?? 0]?.worst}"] .${first}`);
      node.replaceChildren(...(cell?.children.length ? cell.cloneNode(true).childNodes : [otherwise]));
    }
  }
  for (const node of all("[data-if]")) node.hidden = Boolean(groups) && !total(node, node.dataset.if);
}

function filter() {
  const typed = byId("filter").value.trim();
  const element = Number(byId("element")?.value ?? 0);
  const isFiltered = Boolean(typed || element);
  const matches = matcher(typed);
  const shown = new Set([...SURFACES.keys()].filter((number) => matches(SURFACES[number][0]) && [0, SURFACES[number][1]].includes(element)));
  for (const node of all("[data-of]")) node.hidden = isFiltered && !shown.has(Number(node.dataset.of));
  for (const node of all("[data-optional]")) node.hidden = isFiltered && !node.querySelector("[data-of]:not([hidden])");
  for (const node of all(".unfiltered")) node.hidden = isFiltered;
  showSums(isFiltered ? addUp(shown) : null);

  const { kind, count } = byId("filtered").dataset;
  const terms = [element && byId("element").selectedOptions[0].text, typed].filter(Boolean).map((term) => `“${term}”`);
  const extract = `Filtered: ${shown.size} of ${count} ${kind}`;
  for (const notice of [byId("filtered"), byId("signed-filtered")]) {
    notice.hidden = !isFiltered;
    notice.textContent = `${extract}, those that match ${terms.join(" and ")}. Every count and sum covers only these.`;
  }
  pageStyle.textContent = isFiltered ? `@page { @top-right { content: "${extract}"; font: bold 8pt sans-serif; } }` : "";
}

for (const control of all("#filter, #element")) control.addEventListener("input", filter);
if (byId("filter")) addEventListener("pageshow", filter); // a browser may restore what was typed
byId("marks")?.addEventListener("change", ({ target }) => document.body.classList.toggle("bare", !target.checked));
document.addEventListener("click", ({ target }) => target.closest(".photo figure, .face figure")?.closest("section").classList.toggle("enlarged"));
