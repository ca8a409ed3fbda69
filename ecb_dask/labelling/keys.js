// Sends each key with the row and the classes that were on the screen, so that it answers for no other.
const view = (model) => Bokeh.index.find_one(model)
const COMMANDS = ["s", "u", "l", "a", "f", "Enter", "Escape", "ArrowUp", "ArrowDown", ..."123456789"]
let count = 0
let isNew = false

function send(key) {
  const input = view(search).input_el
  const panel = view(choices).shadow_el
  const row = panel.querySelector("[data-row]")?.dataset.row
  const shown = [...panel.querySelectorAll("[data-class]")].map((choice) => choice.dataset.class)
  search.tags = [++count, key, input.value, row === undefined ? null : Number(row), shown]
  if (!key.startsWith("Arrow")) {
    search.value_input = input.value = ""
    input.blur()
    isNew = false
  }
}

window.press = (key) => {
  if (key === "/" || key === "n") {
    isNew = key === "n"
    view(search).input_el.focus()
  } else {
    send(key)
  }
}

document.addEventListener("keydown", (event) => {
  const {key} = event
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return
  if (event.repeat && !key.startsWith("Arrow")) return
  const isTyping = event.composedPath()[0].tagName === "INPUT"
  if (isTyping ? key.length === 1 || !COMMANDS.includes(key) : ![...COMMANDS, "/", "n"].includes(key)) return
  event.preventDefault()
  window.press(!isTyping ? key : key === "Escape" ? "clear" : key === "Enter" && isNew ? "new" : key)
})

document.addEventListener("click", (event) => {
  const chosen = event.composedPath().find((element) => element.dataset?.key)
  if (chosen) send(chosen.dataset.key)
})

document.body.dataset.ready = "true"
