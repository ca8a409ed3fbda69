// The browser's side of the page. Each answer is sent with the subject that was on the screen, so that it
// answers for no other. A letter is never a command: it always goes into a text box.
const page = document.body.dataset
const one = (selector) => document.querySelector(selector)
const all = (selector) => [...document.querySelectorAll(selector)].filter((element) => element.offsetParent)
const [find, newClass, screen] = [one("#find"), one("#new"), one("#screen")]
const WORD_GAP = 350 // milliseconds; a character that follows a digit so soon makes it the start of a word
const READING_TIME = 400 // a guess or a page of rows that has shown for less has not been read

let serial = 0
function send(action, values = {}) {
  if (!page.stopped) inbox.tags = [JSON.stringify({action, serial: ++serial, ...values})]
}
const warn = (text) => send("warn", {text})

// Drawing

let waiting = {} // parts that would change under the pointer, or under the person's typing
let isPressing = false
let guess = {subject: null, name: null, changed: -Infinity}
const downloaded = new Set()

function draw() {
  if (isPressing) return
  const [before, screenBefore] = [page.subject, page.screen]
  for (const [name, html] of Object.entries(waiting)) {
    const part = one(`[data-part=${name}]`)
    const focused = part?.contains(document.activeElement) ? document.activeElement : null
    if (focused && isTextBox(focused)) continue
    delete waiting[name]
    if (!part) page[name] = html
    else redraw(part, html, focused)
  }
  if (page.subject !== before) {
    if (before) moved = null
    one("#card").scrollTop = 0
  }
  if (page.screen !== screenBefore || seen.page !== one(".tiles")?.dataset.page) {
    seen = {page: one(".tiles")?.dataset.page, bottom: 0, since: performance.now()}
    screen.scrollTop = 0
  }
  const name = one(".choice[data-guess]")?.dataset.name
  if (guess.subject !== page.subject) guess = {subject: page.subject, name, changed: -Infinity}
  else if (guess.name !== name) guess = {...guess, name, changed: guess.name ? performance.now() : -Infinity}
  showChoices()
  const link = one("a[data-download]")
  if (link && !downloaded.has(link.dataset.download)) {
    downloaded.add(link.dataset.download)
    link.click()
  }
  page.ready = "true"
}

// Ticks are the browser's own, and are kept for as long as their page of rows is.
const ticks = new Map()
function redraw(part, html, focused) {
  part.innerHTML = html
  for (const box of part.querySelectorAll(".tile input")) box.checked = ticks.get(box.id) ?? box.checked
  if (focused?.id) document.getElementById(focused.id)?.focus()
}
const ticked = () => all(".tile input:checked").map((box) => Number(box.value))

// Rows come ticked, so none is accepted until it has been on the screen.
let seen = {page: undefined, bottom: 0, since: 0}
function noteSeen() {
  seen.bottom = Math.max(seen.bottom, screen.scrollTop + screen.clientHeight)
}
screen.addEventListener("scroll", noteSeen)

function accept(values) {
  noteSeen()
  const top = screen.getBoundingClientRect().top - screen.scrollTop
  const middle = (box) => (box.top + box.bottom) / 2 - top
  const isUnseen = (tile) => middle(tile.getBoundingClientRect()) > seen.bottom
  if (!all(".tile:has(:checked)").some(isUnseen)) return send("accept", {...values, ticked: ticked()})
  screen.scrollBy(0, screen.clientHeight - one(".heading").offsetHeight - 40)
  send("say", {text: "Here are more ticked rows. Check these too, and accept again."})
}

outbox.properties.tags.change.connect(() => {
  Object.assign(waiting, JSON.parse(outbox.tags[0]))
  draw()
})

// Choosing a class

let isNaming = false // whether the person asked for a new class
let moved = null // the choice to which the arrows have moved the mark
const folded = (text) => text.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ")

function showChoices() {
  const query = folded(find.value)
  const choices = [...document.querySelectorAll("[data-part=choices] .choice")]
  one("#classes").classList.toggle("searched", query !== "")
  for (const choice of choices) {
    const isMatch = query.split(" ").every((word) => folded(choice.dataset.name).includes(word))
    choice.hidden = !isMatch
  }
  const exact = all(".choice[data-name]").find((choice) => folded(choice.dataset.name) === query)
  newClass.hidden = !query || Boolean(exact)
  newClass.lastChild.textContent = `New class: ${find.value.trim()}`
  const shown = all(".choice")
  const matches = shown.filter((choice) => choice !== newClass)
  const likeliest = matches.toSorted((a, b) => (b.dataset.probability ?? 0) - (a.dataset.probability ?? 0))[0]
  const typed = exact ?? (isNaming || !choices.length ? newClass : likeliest)
  const marked = shown.find(({id}) => id === moved) ?? (query ? typed : isNaming ? null : one(".choice[data-guess]"))
  for (const choice of [...choices, newClass]) choice.classList.toggle("marked", choice === marked)
}

function clearFind() {
  ;[find.value, isNaming, moved] = ["", false, null]
  find.blur()
  showChoices()
}

function choose(choice) {
  const name = choice === newClass ? find.value : choice.dataset.name
  if (page.subject.startsWith("ticks")) ticks.clear()
  send("choose", {subject: page.subject, name, is_new: choice === newClass, ticked: ticked()})
  clearFind()
}

function moveMark(step) {
  const shown = all(".choice")
  const next = shown[Math.max(shown.indexOf(one(".choice.marked")) + step, 0)]
  if (!next) return
  moved = next.id
  showChoices()
  next.scrollIntoView({block: "nearest"})
}

function nameClass() {
  isNaming = true
  find.focus()
  showChoices()
}

function enter() {
  const [marked] = all(".choice.marked")
  const button = all("[data-enter]").at(-1) // A question comes last.
  const isOwnChoice = find.value.trim() || moved
  if (!isOwnChoice && button?.id === "accept" && performance.now() - seen.since < READING_TIME) {
    return warn("Not saved: these rows had only just come.")
  }
  if (!isOwnChoice && button) return button.click()
  if (!marked && all("#new").length) {
    moved = newClass.id // A slip of the finger makes no class: that takes a second Enter.
    showChoices()
    return send("say", {text: `No class is called “${find.value.trim()}”. Press Enter again to make it, or Esc.`})
  }
  if (!marked) return all("#find").length && warn("Not saved: there is no guess for Enter to give.")
  if (!isOwnChoice && performance.now() - guess.changed < READING_TIME) {
    return warn("Not saved: the guess had just changed. Look again.")
  }
  choose(marked)
}

// Keys

const isTextBox = (element) => element.matches?.("input:not([type=checkbox], [type=range]), select, textarea")
let digits = [] // the last few, which may yet prove to be the start of a word

function pressDigit(key, time) {
  if (!all("#find").length) return
  digits = [...(time - digits.at(-1)?.time < WORD_GAP ? digits : []), {key, time, serial: serial + 1}]
  const choice = one(`.choice[data-digit="${key}"]`)
  choice ? choose(choice) : warn(`Not saved: no class has the key ${key}.`)
}

function type(key, time) {
  const [box] = all("#find, #filters [name=query], #add-class input")
  const begun = time - digits.at(-1)?.time < WORD_GAP && digits.length <= 4 ? digits : []
  digits = []
  if (!box || (key === " " && !begun.length)) return false
  if (begun.length) send("retract", {since: begun[0].serial})
  box.focus()
  box.value += begun.map((digit) => digit.key).join("") + key
  box.dispatchEvent(new Event("input", {bubbles: true}))
  return true
}

// Among a grid's rows, or the lines of the list.
function moveFocus(key) {
  const stops = all("[data-stop]")
  const top = (stop) => stop.closest(".tile, tr").offsetTop
  const across = stops.filter((stop) => top(stop) === top(stops[0])).length
  const step = {ArrowLeft: -1, ArrowRight: 1, ArrowUp: -across, ArrowDown: across}[key]
  const place = stops.indexOf(document.activeElement)
  stops[place < 0 ? 0 : place + step]?.focus()
}

// Returns false for a key that is left to the browser.
function press(event, target) {
  const {key, timeStamp} = event
  if (event.altKey && !event.ctrlKey && one(`[data-alt="${event.code}"]`)) return one(`[data-alt="${event.code}"]`).click()
  if (isTextBox(target) && target !== find) return key === "Escape" && target.blur()
  if ((event.ctrlKey || event.metaKey) && key === "z" && !find.value) return event.repeat || send("undo")
  if (event.metaKey || (event.ctrlKey && !event.getModifierState("AltGraph"))) return false
  if (key === "Escape") return target === find || find.value || moved ? clearFind() : send(one("#question") ? "cancel" : "back")
  if (key === "Enter" && target.matches("button, a, summary")) return false
  if (key === "Enter") return event.repeat || enter()
  if (key.startsWith("Arrow") && target.closest("[class*=bk-slider], .noUi-handle, [type=range]")) return false
  if (key.startsWith("Arrow") && target !== find && all("[data-stop]").length) return moveFocus(key)
  if (key === "ArrowUp" || key === "ArrowDown") return all("#find").length > 0 && moveMark(key === "ArrowUp" ? -1 : 1)
  if (target === find) return false
  if (key === "ArrowRight") return event.repeat || (all("#skip").length && send("skip", {subject: page.subject}))
  if (key.length > 1) return false
  if (/[1-9]/.test(key) && !find.value) return event.repeat || pressDigit(key, timeStamp)
  if (key === "+" && all("#find").length) return nameClass()
  if (key === "/") return one("#search input").focus()
  return type(key, timeStamp)
}

let byPointer = false
document.addEventListener("keydown", (event) => {
  byPointer = false
  if (!event.isComposing && press(event, event.composedPath()[0]) !== false) event.preventDefault()
})

// The mouse, and forms

document.addEventListener("pointerdown", (event) => {
  byPointer = true
  isPressing = !event.target.closest("#map, select, [type=color]")
}, true)
for (const name of ["pointerup", "pointercancel"]) {
  document.addEventListener(name, () => setTimeout(() => ((isPressing = false), draw())), true)
}
document.addEventListener("focusout", () => setTimeout(draw))

document.addEventListener("click", (event) => {
  const button = event.composedPath().find((element) => element.matches?.("button"))
  if (!button) return
  if (event.detail) button.blur() // so that Enter goes on giving the guess
  const {action, values} = button.dataset
  if (button.closest("#question")) return event.detail > 1 || send(action, JSON.parse(values))
  const answers = button.matches(".choice, #skip, [data-action=accept], [data-action=remove]")
  // By a second click, another row is showing, which nobody has read.
  if (answers && event.detail > 1) return warn("The second click of a double click answers nothing.")
  if (button.matches(".choice")) choose(button)
  else if (button.id === "add") nameClass()
  else if (button.id === "skip") send("skip", {subject: page.subject})
  else if (action === "tick") for (const box of all(".tile input")) ticks.set(box.id, (box.checked = values === "true"))
  else if (action === "accept") accept(JSON.parse(values))
  else if (action) send(action, JSON.parse(values ?? "{}"))
})

function submit(form) {
  const fields = [...form.elements].filter((field) => field.name)
  const entries = fields.map((field) => [field.name, field.type === "checkbox" ? field.checked : field.value])
  send(form.dataset.action, {...JSON.parse(form.dataset.values ?? "{}"), ...Object.fromEntries(entries)})
}

document.addEventListener("submit", (event) => {
  event.preventDefault()
  submit(event.target)
  document.activeElement.blur()
})

let typing = null
document.addEventListener("input", (event) => {
  const [target] = event.composedPath()
  if (byPointer && target.matches("select")) setTimeout(() => target.blur()) // The keys come back to the page.
  if (target === find) {
    moved = null
    showChoices()
  } else if (target.matches(".tile input")) {
    ticks.set(target.id, target.checked)
  } else if (target.form?.id === "filters") {
    clearTimeout(typing)
    typing = setTimeout(() => submit(target.form), 200)
  }
})
document.addEventListener("change", ({target}) => {
  if (!target.matches("[type=color]")) return
  submit(target.form)
  target.blur()
})

send("hello")
