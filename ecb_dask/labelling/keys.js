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

// A letter may be a command, or the start of a class's name. It is a command unless another letter follows.
const LETTERS = ["s", "u", "l", "a", "f"]
const WAIT = 450 // milliseconds
let waiting = null // such a letter, with its timer
let lastTyped = -Infinity

function settle() {
  if (!waiting) return
  const {key, timer} = waiting
  clearTimeout(timer)
  waiting = null
  send(key)
}

function type(key) {
  const input = view(search).input_el
  const text = (waiting?.key ?? "") + key
  clearTimeout(waiting?.timer)
  waiting = null
  lastTyped = performance.now()
  input.focus() // It cannot, on a screen with no search box; the rest of the word is then dropped here.
  if (input.offsetParent) search.value_input = input.value += text
}

document.addEventListener("keydown", (event) => {
  const {key} = event
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return
  if (event.repeat && !key.startsWith("Arrow")) return
  const isTyping = event.composedPath()[0].tagName === "INPUT"
  const isCharacter = key.length === 1
  if (isCharacter ? isTyping : !COMMANDS.includes(key)) return
  const inWord = performance.now() - lastTyped < 2 * WAIT || (waiting && waiting.key !== key)
  if (key === " " && !inWord) return
  event.preventDefault()
  if (isCharacter && (inWord || ![...COMMANDS, "/", "n"].includes(key))) return type(key)
  settle()
  if (!isCharacter) lastTyped = -Infinity
  if (LETTERS.includes(key)) waiting = {key, timer: setTimeout(settle, WAIT)}
  else window.press(!isTyping ? key : key === "Escape" ? "clear" : key === "Enter" && isNew ? "new" : key)
})

document.addEventListener("click", (event) => {
  const chosen = event.composedPath().find((element) => element.dataset?.key)
  settle()
  lastTyped = -Infinity
  // By a second click, another row is showing, which nobody has read.
  if (chosen) send(event.detail > 1 ? "double" : chosen.dataset.key)
})

document.body.dataset.ready = "true"
