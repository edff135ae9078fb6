function save(name, url) {
  Object.assign(document.createElement("a"), { href: url, download: name }).click();
}

for (const figure of document.querySelectorAll("figure")) {
  const content = JSON.parse(figure.querySelector("script").textContent);
  const chart = figure.querySelector(".chart");
  const drawn = chart && (await vegaEmbed(chart, content, { actions: false, renderer: "svg" }));
  for (const button of figure.querySelectorAll("button")) {
    button.onclick = async () => {
      const url = drawn
        ? await drawn.view.toImageURL(button.value, 2)
        : URL.createObjectURL(new Blob([content], { type: "text/csv" }));
      save(`${figure.id}.${button.value}`, url);
    };
  }
}
document.body.dataset.drawn = "all";
