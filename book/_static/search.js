// Ranks pages by the product of the query words' counts, and shows each page's best section.
(() => {
  const query = new URLSearchParams(location.search).get("q") ?? "";
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const countMatches = (text, word) => text.toLowerCase().split(word).length - 1;
  const computeScore = ({ title, terms, text }) =>
    words.map((word) => countMatches(text, word) + 30 * countMatches(`${title} ${terms}`, word)).reduce((a, b) => a * b, 1);
  const createElement = (tag, text) => Object.assign(document.createElement(tag), { textContent: text });

  const results = [];
  for (const page of words.length ? PAGES : []) {
    const joinField = (key) => page.sections.map((section) => section[key]).join(" ");
    const score = computeScore({ title: joinField("title"), terms: joinField("terms"), text: joinField("text") });
    const section = page.sections.toSorted((a, b) => computeScore(b) - computeScore(a))[0];
    // Chapters get more weight, since the reference pages repeat many terms that they explain.
    if (score) results.push({ page, section, score: score * (page.isChapter ? 3 : 1) });
  }
  for (const { page, section } of results.sort((a, b) => b.score - a.score)) {
    const item = document.querySelector("ul.search").appendChild(createElement("li", ""));
    const title = section.title === page.title ? page.title : `${page.title} › ${section.title}`;
    item.appendChild(createElement("a", title)).href = `${page.url}#${section.id}`;
    const matchedWord = words.find((word) => countMatches(section.text, word)) ?? "";
    const start = section.text.toLowerCase().indexOf(matchedWord);
    const end = start + matchedWord.length;
    const excerpt = item.appendChild(createElement("p", `… ${section.text.slice(Math.max(start - 90, 0), start)}`));
    excerpt.append(createElement("mark", section.text.slice(start, end)), `${section.text.slice(end, end + 130)} …`);
  }
  document.querySelector(".bd-search-container input").value = query;
  if (words.length) document.getElementById("search-count").textContent = `Pages found: ${results.length}`;
})();
