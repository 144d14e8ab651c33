// What the page does without the server: it keeps the typed words, marks an answer that is out of date, and shows
// which preset the words are. PRESETS is put in before this.
const STORED = "ovczsl-words";
let isRestored = false;
let shownLast = null;

const valueOf = id => document.querySelector(`#${id} :is(textarea, input[type=text])`)?.value;
const typedWords = () => [valueOf("attributes"), valueOf("objects")];

function isShown([id, value]) {
  if (id !== "photo") return valueOf(id) === value;
  const source = document.querySelector("#photo img")?.src ?? "";
  return value ? source.includes(value) : !source;
}

function refresh() {
  for (const answer of document.querySelectorAll(".answer[data-asked]")) {
    answer.classList.toggle("is-stale", !Object.entries(JSON.parse(answer.dataset.asked)).every(isShown));
  }
  const words = JSON.stringify(typedWords());
  for (const button of document.querySelectorAll("#presets button")) {
    button.setAttribute("aria-pressed", JSON.stringify(PRESETS[button.textContent.trim()]) === words);
  }
  if (isRestored && !typedWords().includes(undefined)) sessionStorage.setItem(STORED, words);

  const answer = document.querySelector("#answer .answer[data-asked]:not(.is-stale)");
  if (answer && answer.dataset.asked !== shownLast) {
    shownLast = answer.dataset.asked;
    const top = answer.getBoundingClientRect().top;
    if (top < 0 || top > 0.7 * innerHeight) answer.scrollIntoView();
  }
}

// Gradio reloads the page after a network cut.
window.storedWords = () => {
  const words = JSON.parse(sessionStorage.getItem(STORED) ?? '["", ""]');
  setTimeout(() => isRestored = true, 300);
  return typedWords().some(Boolean) ? typedWords() : words;
};

// Every question goes through the one button, whose requests never overlap. So none can overtake another.
window.ask = () => void setTimeout(() => document.querySelector("#ask").click(), 50);

// Gradio changes its elements in too many ways to listen for each.
setInterval(refresh, 100);
document.addEventListener("input", refresh);
