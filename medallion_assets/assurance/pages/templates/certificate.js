const validUntil = Number(document.body.dataset.validUntil);

// The file outlives the decision, and a tab can stay open for days.
function watchValidity() {
  if (Date.now() < validUntil) return setTimeout(watchValidity, 1000);
  document.body.classList.add("lapsed");
  document.title = document.body.dataset.lapsedTitle;
}
watchValidity();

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
