// Search, addresses and keys.

const MOST_FOUND = 200;
const [search, found, main] = ["#search", "#found", "main"].map((selector) => document.querySelector(selector));
let shown = null;

function entry(node, words) {
  const matches = (...texts) => words.every((word) => texts.some((text) => text?.toLowerCase().includes(word)));
  const { description, owner } = node.details.about;
  const isByName = matches(node.id, description, owner);
  const column = isByName ? null : node.columns.find((column) => matches(node.id, column.name))?.name;
  const attributes = { href: address(node.id, column), class: node.layer, "aria-current": node === shown && "page" };
  return (isByName || column) && (() => html("a", attributes, node.name, column && html("small", {}, ` · ${column}`)));
}

function list() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isNamed = (node) => Number(words.some((word) => node.name.toLowerCase().includes(word)));
  const ranked = [...nodes.values()].sort((one, other) => isNamed(other) - isNamed(one) || one.name.localeCompare(other.name));
  const groups = LAYERS.flatMap((layer) => {
    const entries = ranked.filter((node) => node.layer === layer).map((node) => entry(node, words)).filter(Boolean);
    const more = entries.length > MOST_FOUND && html("small", {}, `and ${number(entries.length - MOST_FOUND)} more: search for them`);
    return entries.length ? [html("h2", {}, layer), ...entries.slice(0, MOST_FOUND).map((draw) => draw()), more || ""] : [];
  });
  found.replaceChildren(...(groups.length ? groups : [html("p", { class: "note", role: "status" }, "Nothing matches.")]));
}

function show() {
  const [id, name] = location.hash.slice(1).split("/").map((part) => new URLSearchParams(`=${part}`).get(""));
  const node = nodes.get(id)?.details && nodes.get(id);
  const column = node?.columns.find((column) => column.name === name)?.name;
  const isSameTable = node === shown;
  shown = node;
  document.title = node ? `${node.name} · ${project.project}` : project.project;
  main.replaceChildren(html("div", {}, node ? detail(node, column) : overview()));
  list();
  if (!isSameTable) main.scrollTo(0, 0);
  main.querySelector("figure .chosen")?.scrollIntoView({ block: "nearest", inline: "center" });
  (main.querySelector("[aria-current]") ?? main).focus({ preventScroll: true });
}

function onKey(event) {
  const stops = [search, ...found.querySelectorAll("a")];
  const [place, step] = [stops.indexOf(event.target), { ArrowDown: 1, ArrowUp: -1 }[event.key]];
  if (event.key === "/" && event.target !== search) search.select();
  else if (event.key === "Enter" && event.target === search) stops[1]?.click();
  else if (step && place >= 0) stops[place + step]?.focus();
  else return;
  event.preventDefault();
}

document.querySelector("#home").textContent = project.project;
document.querySelector("#skip").addEventListener("click", () => main.focus());
search.addEventListener("input", list);
addEventListener("hashchange", show);
addEventListener("keydown", onKey);
show();
