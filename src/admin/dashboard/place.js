// Keeps how far each step of the browser's history was scrolled. The browser would try before the page has loaded.

history.scrollRestoration = "manual";

const places = new Map();
let step = nameStep();
/** Where to scroll once the page is drawn. */
let due = null;

function nameStep() {
  if (!history.state) history.replaceState(Math.random(), "");
  return history.state;
}

/** The history has moved to another step, and the page is still that of the last. */
export function changePlace() {
  places.set(step, due ?? scrollY);
  step = nameStep();
  due = places.get(step) ?? 0;
}

/** A new step begins with `element` in view. */
export function continueAt(element) {
  changePlace();
  due = null;
  if (element.getBoundingClientRect().top < 0) element.scrollIntoView();
}

export function restorePlace() {
  if (due !== null) scrollTo(0, due);
  due = null;
}
