// The file outlives the decision, and a tab can stay open for days.
function watchValidity(element) {
  if (Date.now() < Number(element.dataset.validUntil)) return setTimeout(watchValidity, 1000, element);
  element.classList.add("lapsed");
  if (element.dataset.lapsedTitle) document.title = element.dataset.lapsedTitle;
}
document.querySelectorAll("[data-valid-until]").forEach(watchValidity);

let folded = [];
addEventListener("beforeprint", () => {
  folded = [...document.querySelectorAll("details:not([open])")];
  folded.forEach((section) => (section.open = true));
});
addEventListener("afterprint", () => folded.forEach((section) => (section.open = false)));
addEventListener("click", (event) => {
  const link = event.target.closest("a[href^='#gate-']");
  if (link) document.querySelector(link.getAttribute("href")).open = true;
});
