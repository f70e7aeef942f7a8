// Answers one question about the page, from a world that the page's own scripts cannot reach.
// The answer is {problem} while it does not hold.
(question, subject) => {
  const spaced = (text) => text.replace(/\s+/g, " ").trim();
  const isShown = (element) => {
    const box = element.getBoundingClientRect();
    return box.width > 0 && box.height > 0 && element.checkVisibility({ visibilityProperty: true });
  };
  if (document.readyState !== "complete") return { problem: "the page has not finished loading" };
  if (question === "loaded") return {};
  if (question === "overflow") return { wider: document.documentElement.scrollWidth > Number(subject) + 1 };
  if (question === "url") return location.href.includes(subject) ? {} : { problem: `the address is ${location.href}` };
  if (question === "see") {
    const text = spaced(document.body?.innerText ?? "");
    return text.includes(spaced(subject)) ? {} : { problem: `the page says: ${text.slice(0, 600)}` };
  }
  if (question === "unseen") {
    const words = spaced(subject).toLowerCase();
    const isNamed = (element) => [element.id, ...element.classList].some((name) => `${name}`.toLowerCase() === words);
    const isSaid = spaced(document.body?.innerText ?? "").toLowerCase().includes(words);
    const isThere = isSaid || [...document.querySelectorAll("[id], [class]")].filter(isNamed).some(isShown);
    return isThere ? { problem: "the page shows it as text, a class or an id" } : {};
  }
  let all;
  try {
    all = [...document.querySelectorAll(subject)];
  } catch {
    return { invalid: true };
  }
  const element = all.find(isShown);
  if (question === "hidden") return element ? { problem: "it is visible" } : {};
  if (!element) return { problem: all.length ? "it is hidden" : "nothing on the page matches it" };
  if (question === "visible") return {};

  if (element.disabled) return { problem: "it is disabled" };
  if (question === "fill" && (element.readOnly || !(element.matches("input, textarea") || element.isContentEditable))) {
    return { problem: "it does not take text" };
  }
  element.scrollIntoView({ block: "center", inline: "center", behavior: "instant" });
  const box = element.getClientRects()[0];
  const [x, y] = [box.left + box.width / 2, box.top + box.height / 2];
  const top = document.elementFromPoint(x, y);
  if (!top) return { problem: "it is off the screen" };
  if (!element.contains(top) && top.closest("label")?.control !== element) {
    return { problem: `it is covered by ${top.cloneNode().outerHTML.slice(0, 120)}` };
  }
  if (question === "fill") {
    element.focus();
    element.select ? element.select() : getSelection().selectAllChildren(element);
  }
  return { x: x - visualViewport.offsetLeft, y: y - visualViewport.offsetTop };
}
