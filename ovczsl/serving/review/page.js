// A card changes only once the server has stored its answer, so what looks saved is saved.
// Users' words and names enter the page only as text nodes.
const STORED = "ovczsl-review";
const MOST_SHOWN = 60;
const SAVE_SECONDS = 60;
const WATCH_SECONDS = 3;
const UNREACHABLE = "The server does not answer. Is `ovczsl review` still running?";

// `setup` is the server's: the columns and their words. `work` has this batch and the one before, and outlasts a reload.
let setup = null;
let work = { cards: [], history: [], current: null, batch: 0, progress: null };
let isLearning = false;
let isConnected = true;
let failure = "";
let marked = 0;
let turn = Promise.resolve();

const part = id => document.getElementById(id);
const cardOf = id => work.cards.find(card => card.id === id);
const shownCards = () => work.cards.filter(card => card.batch === cardOf(work.current)?.batch);
const edgesOf = card => (card.box ?? []).map(edge => ["edge", edge]);
const pictureOf = card => `review/thumbnail?${new URLSearchParams([["photo", card.photo], ["key", setup.key], ...edgesOf(card)])}`;
const plain = text => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase().trim();
const spoken = word => (word === setup.none ? "none of these" : word);
const percent = share => `${Math.floor(share * 100 + 1e-9)}%`;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

async function call(route, body, seconds) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const signal = seconds && AbortSignal.timeout(seconds * 1000);
  const response = await fetch(`review/${route}`, { ...request, signal }).catch(() => null);
  isConnected = response !== null;
  if (!isConnected) throw new Error(UNREACHABLE);
  const answer = await response.json().catch(() => null);
  if (!response.ok || !answer) throw new Error(answer?.error?.message ?? "The server failed. Its log has the cause.");
  return answer;
}

// One step at a time, so that an undo cannot overtake its label.
function inTurn(step, whatFailed) {
  turn = turn.then(async () => {
    try {
      await step();
    } catch (error) {
      failure = `${whatFailed} ${error.message}`;
      part("news").textContent = "";
    }
    draw();
  });
}

// A card's `guess` and `given` have a word or null for each column. The object's column is the first.
function wordsFor(words, column) {
  const { words: all, only } = setup.columns[column];
  const places = only[setup.columns[0].words.indexOf(words[0])];
  return places ? places.map(place => all[place]) : all;
}

function shownWords(card) {
  const words = card.given.map((word, column) => word ?? card.guess[column]);
  return words.map((word, column) => card.given[column] ?? (wordsFor(words, column).includes(word) ? word : null));
}

function isLabelled(card) {
  return card.given.every((word, column) => word !== null || !wordsFor(card.given, column).length);
}

const isOpen = card => !card.isSkipped && !isLabelled(card);

async function save(card, given, isSkipped) {
  const changes = setup.columns.map(({ name }, column) => [name, given[column]]);
  const words = Object.fromEntries(changes.filter((_, column) => given[column] !== card.given[column]));
  const skip = isSkipped === card.isSkipped ? null : isSkipped;
  const { labelled } = await call("save", { key: setup.key, id: card.id, words, skip }, SAVE_SECONDS);
  Object.assign(card, { given, isSkipped });
  setup.labelled = labelled;
  failure = "";
}

// The card is the one on which the key was pressed, however long the steps before it take.
function answer(card, wordsOf, { isSkipped = false, stays = false } = {}) {
  if (!card || isLearning) return;
  part("typed").value = "";
  inTurn(async () => {
    const before = { id: card.id, given: card.given, isSkipped: card.isSkipped };
    const given = wordsOf(card);
    if (isSkipped !== card.isSkipped || given.some((word, column) => word !== card.given[column])) {
      await save(card, given, isSkipped);
      work.history.push(before);
    }
    const saved = isSkipped ? "Skipped" : `Saved ${given.filter(Boolean).map(spoken).join(", ")} for`;
    part("news").textContent = stays || isOpen(card) ? hintFor(card) : `${saved} ${card.name}`;
    work.current = card.id;
    if (!stays && !isOpen(card)) moveOn(card);
  }, `The answer for ${card.name} was not saved. Give it again.`);
}

function hintFor(card) {
  const words = shownWords(card);
  const missing = setup.columns.find((_, column) => words[column] === null && wordsFor(words, column).length);
  return missing ? `Choose its ${missing.name}.` : "Saved. Correct another word, or confirm and go on.";
}

const confirmAll = card => answer(card, shownWords);
const skip = card => answer(card, () => card.given, { isSkipped: true });
const noneFits = card => answer(card, () => card.given.map((word, column) => card.brought[column] ?? setup.none));

// It never goes on by itself, or an Enter out of habit would confirm the next photo unseen.
function correct(card, column, word) {
  const corrected = () => {
    const given = card.given.with(column, word);
    if (column > 0) return given;
    // Another object may rule out words that were given for the last one.
    const isRuledOut = (other, at) => setup.columns[at].words.includes(other) && !wordsFor(given, at).includes(other);
    return given.map((other, at) => (isRuledOut(other, at) ? null : other));
  };
  answer(card, corrected, { stays: true });
}

function undo() {
  inTurn(async () => {
    const last = work.history.at(-1);
    if (!last) return;
    await save(cardOf(last.id), last.given, last.isSkipped);
    work.history.pop();
    work.current = last.id;
    part("news").textContent = `Took back the last answer for ${cardOf(last.id).name}`;
  }, "The answer was not taken back. Undo it again.");
}

function moveOn(card) {
  const next = [...work.cards.slice(work.cards.indexOf(card)), ...work.cards].find(isOpen);
  if (next) work.current = next.id;
  else learn();
}

function learn() {
  inTurn(async () => {
    if (work.cards.some(isOpen)) return;
    isLearning = true;
    part("news").textContent = "Learning, and choosing the next photos…";
    draw();
    const { cards, progress } = await call("batch", { key: setup.key }).finally(() => (isLearning = false));
    failure = "";
    work.progress = progress;
    part("news").textContent = cards.length ? "These photos are the most worth a label." : "No photo is left to label.";
    if (!cards.length) return;
    const kept = work.cards.filter(card => card.batch === work.batch && !cards.some(({ id }) => id === card.id));
    work.batch += 1;
    work.history = work.history.filter(({ id }) => kept.some(card => card.id === id));
    work.cards = [...kept, ...cards.map(card => ({ ...card, brought: card.given, isSkipped: false, batch: work.batch }))];
    work.current = cards[0].id;
    scrollTo(0, 0);
  }, "No new photos could be chosen. Reload the page to try again.");
}

function choose(card) {
  if (!card) return;
  work.current = card.id;
  part("typed").value = "";
  draw();
}

// The digits go to the shortest columns that fit into them whole, unless they are needed to type a word.
function numberedWords() {
  const numbered = [];
  if (setup.columns.some(({ words }) => words.some(word => /^\d/.test(word)))) return numbered;
  for (const [column, { words }] of [...setup.columns.entries()].sort((a, b) => a[1].words.length - b[1].words.length)) {
    if (numbered.length + words.length <= 9) numbered.push(...words.map(word => ({ column, word })));
  }
  return numbered.sort((a, b) => a.column - b.column);
}

// What the chosen photo can be given, and of that what fits the typed text, best first.
function offers() {
  const card = cardOf(work.current);
  const typed = plain(part("typed").value);
  if (!card) return [];
  const all = setup.columns.flatMap((_, column) => {
    const words = wordsFor(shownWords(card), column);
    return words.length ? [...words, setup.none].map(word => ({ column, word })) : [];
  });
  if (!typed) return all;
  const fit = ({ word }) => {
    const text = plain(spoken(word));
    const place = [text === typed, text.startsWith(typed), text.includes(typed)].indexOf(true);
    return word === setup.none && place >= 0 ? 3 : place;
  };
  return all.filter(offer => fit(offer) >= 0).sort((a, b) => fit(a) - fit(b)).slice(0, MOST_SHOWN);
}

function draw() {
  part("problem").textContent = failure || (isConnected ? "" : UNREACHABLE);
  part("problem").hidden = !part("problem").textContent;
  if (!setup) return;
  const card = cardOf(work.current);
  part("review").classList.toggle("is-learning", isLearning);
  document.querySelector("#review h1").textContent = `${setup.name}: ${setup.labelled} of ${setup.photos} photos labelled`;
  part("progress").replaceChildren(...(work.progress ?? []).map(drawProgress));
  part("cards").replaceChildren(...shownCards().map(drawCard));
  for (const id of ["confirm", "none", "skip"]) part(id).disabled = !card || isLearning;
  part("undo").disabled = !work.history.length;
  part("large").hidden = !card;
  if (card) part("large").src = pictureOf(card);
  drawWords();
  document.querySelector(".card[aria-current=true]")?.scrollIntoView({ block: "nearest" });
  sessionStorage.setItem(STORED, JSON.stringify({ key: setup.key, work }));
}

function drawProgress({ name, share, more_labels }) {
  const goal = `${+(setup.min_accuracy * 100).toFixed(2)}% accuracy`;
  const needed = more_labels ? `needs at least ${more_labels} more label${more_labels > 1 ? "s" : ""}` : "needs more labels";
  const text = share === null ? `${needed} for ${goal}` : `can fill ${percent(share)} at ${goal}`;
  const bar = element("div", { className: "bar", style: `--share: ${percent(share ?? 0)}` });
  return element("li", {}, element("b", {}, name), ` ${text}`, bar);
}

function drawCard(card) {
  const words = shownWords(card);
  const rows = setup.columns.flatMap(({ name }, column) => {
    if (words[column] === null && !wordsFor(words, column).length) return [];
    const className = card.given[column] === null ? "" : "is-stored";
    return element("div", { className }, element("small", {}, `${name} `), element("b", {}, spoken(words[column] ?? "?")));
  });
  const state = card.isSkipped ? "Skipped" : isLabelled(card) ? "Saved" : "Confirm";
  const onclick = event => (event.stopPropagation(), confirmAll(card));
  const className = `card ${isOpen(card) ? "" : "is-done"} ${card.isSkipped ? "is-skipped" : ""}`;
  return element(
    "div",
    { className, role: "listitem", ariaCurrent: String(card.id === work.current), onclick: () => choose(card) },
    element("img", { src: pictureOf(card), alt: card.name, onerror: ({ target }) => (target.alt = "This photo cannot be read.") }),
    element("small", { className: "name", title: card.id }, card.name),
    ...rows,
    element("button", { disabled: !isOpen(card), tabIndex: -1, onclick }, state),
  );
}

function drawWords() {
  const card = cardOf(work.current);
  const isTyping = part("typed").value.trim() !== "";
  const all = offers();
  const numbered = isTyping ? [] : numberedWords();
  const button = offer => {
    const { column, word } = offer;
    const digit = numbered.findIndex(other => other.column === column && other.word === word) + 1;
    const className = isTyping ? (offer === all[marked] ? "is-main" : "") : word === card.guess[column] ? "is-guess" : "";
    const ariaPressed = String(!isTyping && word === card.given[column]);
    const key = digit ? [element("kbd", { ariaHidden: "true" }, `${digit} `)] : [];
    return element("button", { className, ariaPressed, onclick: () => correct(card, column, word) }, ...key, spoken(word));
  };
  const sections = setup.columns.flatMap(({ name }, column) => {
    const own = all.filter(offer => offer.column === column);
    if (!own.length) return [];
    const shown = own.filter((offer, place) => place < MOST_SHOWN || offer.word === setup.none);
    const more = own.length > shown.length ? [element("small", {}, `Type to find ${own.length - shown.length} more.`)] : [];
    const choices = element("div", { className: "choices" }, ...shown.map(button), ...more);
    return element("section", { ariaLabel: name }, element("h2", {}, name), choices);
  });
  part("words").replaceChildren(...(sections.length || !isTyping ? sections : ["No word fits. Esc clears the box."]));
  part("words").querySelector(".is-main")?.scrollIntoView({ block: "nearest" });
}

function actionOf(event) {
  const card = cardOf(work.current);
  const cards = shownCards();
  if (event.ctrlKey || event.metaKey) return event.key.toLowerCase() === "z" && !event.shiftKey ? undo : null;
  if (event.altKey || (event.target.matches("button") && ["Enter", " "].includes(event.key))) return null;
  if (part("typed").value.trim()) {
    const all = offers();
    const mark = step => () => ((marked = (marked + step + all.length) % all.length || 0), drawWords());
    const take = () => all[marked] && correct(card, all[marked].column, all[marked].word);
    return { Enter: take, Escape: () => choose(card), ArrowDown: mark(1), ArrowUp: mark(-1) }[event.key];
  }
  const numbered = numberedWords()[event.key - 1];
  if (numbered && card && wordsFor(shownWords(card), numbered.column).includes(numbered.word)) {
    return () => correct(card, numbered.column, numbered.word);
  }
  const across = getComputedStyle(part("cards")).gridTemplateColumns.split(" ").length;
  const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across }[event.key];
  if (step) return () => choose(cards[cards.indexOf(card) + step]);
  return { Enter: () => confirmAll(card), "-": () => noneFits(card), "?": () => skip(card) }[event.key];
}

function onKey(event) {
  if (!setup || event.isComposing) return;
  const action = actionOf(event);
  if (action) {
    event.preventDefault();
    // A key that is held down must not answer for photos that nobody looked at.
    if (!event.repeat || event.key.startsWith("Arrow")) action();
  } else if (/^\S$/u.test(event.key) && !event.ctrlKey && !event.metaKey) {
    part("typed").focus({ preventScroll: true });
  }
}

async function watchConnection() {
  const wasConnected = isConnected;
  await call("alive", {}, SAVE_SECONDS).catch(() => {});
  if (isConnected && !wasConnected) failure = failure.replace(UNREACHABLE, "The server is back.");
  if (isConnected !== wasConnected) draw();
  setTimeout(watchConnection, WATCH_SECONDS * 1000);
}

window.startReview = () => {
  for (const [id, action] of Object.entries({ confirm: confirmAll, none: noneFits, skip, undo })) {
    part(id).onclick = () => action(cardOf(work.current));
  }
  part("typed").oninput = () => ((marked = 0), drawWords());
  // A clicked button would keep the focus, and take the next Enter for itself.
  part("review").onmousedown = event => void (event.target.closest("button") && event.preventDefault());
  document.addEventListener("keydown", onKey);
  inTurn(async () => {
    const stored = JSON.parse(sessionStorage.getItem(STORED));
    setup = await call("setup", { ids: stored?.work.cards.map(card => card.id) ?? [] });
    if (stored?.key === setup.key) {
      work = stored.work;
      work.cards.forEach((card, place) => (card.given = setup.given[place]));
    }
    part("news").textContent = "";
    learn();
  }, "The page could not start. Reload it.");
  watchConnection();
};
