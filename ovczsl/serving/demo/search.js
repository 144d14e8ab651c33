// The search tab: it keeps the search over a reload, and runs the buttons of the hits. It follows page.js.
const STORED_SEARCH = "ovczsl-search";
let isSearchRestored = false;
let isSearchDue = false;

const searchTab = () => document.querySelector("[role=tab][aria-controls=search]");

function fill(id, value) {
  inputOf(id).value = value;
  inputOf(id).dispatchEvent(new Event("input", { bubbles: true }));
}

// As with `ask`, every search goes through the one button.
window.findPhotos = () => void setTimeout(() => document.querySelector("#find").click(), 50);

window.findLike = key => {
  for (const id of ["query", "query-attribute", "query-object"]) fill(id, "");
  fill("query-like", key);
  findPhotos();
};

window.storedSearch = () => {
  const stored = JSON.parse(sessionStorage.getItem(STORED_SEARCH));
  setTimeout(() => {
    if (stored?.isOpen) searchTab().click();
    isSearchDue = Boolean(stored?.values.some(Boolean));
    isSearchRestored = true;
  }, 300);
  const values = FIELDS.map((id, at) => valueOf(id) || stored?.values[at] || "");
  return values.map((value, at) => FIELDS[at] === "query-all" ? Boolean(value) : value);
};

setInterval(() => {
  // Gradio makes a tab's elements when it is first opened.
  if (!isSearchRestored || !document.querySelector("#find")) return;
  if (isSearchDue) findPhotos();
  isSearchDue = false;
  const isOpen = searchTab()?.getAttribute("aria-selected") === "true";
  sessionStorage.setItem(STORED_SEARCH, JSON.stringify({ values: FIELDS.map(valueOf), isOpen }));
}, 100);

// A description or an object starts a new search, in place of one by photo.
document.addEventListener("input", ({ target }) => {
  if (target.closest("#query, #query-object") && target.value && valueOf("query-like")) fill("query-like", "");
});

async function enlarge(button) {
  const view = document.querySelector("#hits dialog");
  const figure = button.closest("figure").cloneNode(true);
  figure.querySelector(".picture").replaceWith(figure.querySelector(".frame"));
  figure.append(Object.assign(document.createElement("button"), { textContent: "Close", autofocus: true }));
  view.replaceChildren(figure);
  view.showModal();
  const answer = await fetch(serverAddress(`large-view?key=${button.dataset.large}`)).catch(checkConnection);
  const picture = answer?.ok && (await answer.json()).picture;
  if (picture) figure.querySelector("img").src = picture;
}

document.addEventListener("click", ({ target }) => {
  if (!target.closest("#hits")) return;
  if (!target.closest("figcaption")) target.closest("dialog")?.close();
  if (target.matches("[data-like]")) findLike(target.dataset.like);
  else if (target.closest("[data-large]")) enlarge(target.closest("[data-large]"));
});
