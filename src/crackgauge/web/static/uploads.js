// Adds photos that are dropped on the page or picked in a file dialog, and shows the progress.

import { address, requestError } from "./api.js";
import { byId } from "./dom.js";
import { choosePhoto, connect, receive } from "./folder.js";
import * as format from "./format.js";
import { state, update, watch } from "./state.js";
import { showFailures, showNews } from "./toast.js";

const SENDING_SHARE = 0.3; // of a photo's part of the progress bar; measuring it takes the rest
const SENT_AT_ONCE = 2; // as many as the server measures together
const waiting = []; // of { name, file }
let running = Promise.resolve();

/** Resolves once every photo that is being added has been measured or refused. */
export const uploadsDone = () => running;

const limitText = () => `${state.folder.upload_limit_bytes / 1e9} GB`;

function send(name, file, onProgress) {
  return new Promise((resolve, reject) => {
    const isRaw = state.folder.raw_suffixes.some((suffix) => name.toLowerCase().endsWith(suffix));
    if (isRaw) throw new Error(`${name} is a camera raw file, and is not measured. ${state.folder.formats_read}`);
    if (file.size > state.folder.upload_limit_bytes) throw new Error(`${name} is over the limit of ${limitText()}.`);
    const request = new XMLHttpRequest(); // fetch cannot tell how much has been sent
    request.open("POST", address("photos", { name, run: state.folder.run }));
    request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / (total || 1));
    request.onloadend = () => {
      if (request.status === 200) resolve(JSON.parse(request.response));
      else reject(requestError(request.status, request.response));
    };
    request.send(file);
  });
}

async function sendWaiting() {
  const [failures, lanes] = [[], new Set()];
  let [started, done, added, isFirst] = [0, 0, 0, true];

  async function sendNext() {
    const { name, file } = waiting.shift();
    const report = (sent) => update({ uploads: { done, sent, started } });
    const startedOn = state.name;
    started++;
    report(0);
    try {
      const photo = await send(name, file, report);
      if (photo.error) failures.push(photo.error);
      else added += state.photos.get(photo.file)?.content !== photo.content;
      receive(photo);
      if (isFirst && state.name === startedOn && !state.isDrafting) choosePhoto(photo.file);
      isFirst = false;
    } catch (error) {
      failures.push(error.message.includes(file.name) ? error.message : `${name}: ${error.message}`);
    }
    done++;
  }

  while (waiting.length || lanes.size) {
    // The first photo goes alone, so that it is the one to be shown, and soon.
    while (waiting.length && lanes.size < (done ? SENT_AT_ONCE : 1)) {
      const lane = sendNext().then(() => lanes.delete(lane));
      lanes.add(lane);
    }
    update({ uploads: { ...state.uploads, done } });
    await Promise.race(lanes);
  }
  update({ uploads: null });
  connect(); // the photo on the page may have been missing or damaged until now
  const known = done - added - failures.length;
  if (added || known) showNews(`${format.count(added, "photo")} added.${known ? ` Already here: ${known}.` : ""}`);
  showFailures(failures);
}

/** Queues files. One that was chosen by itself always gets an answer; in a folder, only picture files count. */
function add(files) {
  const { photo_suffixes, raw_suffixes, own_folders, stamp } = state.folder;
  const results = files.filter(({ file }) => file.name === stamp).map(({ name }) => name.slice(0, -stamp.length));
  const outputFolders = results.flatMap((root) => own_folders.map((folder) => `${root}${folder}/`));
  const isPicture = (name) =>
    [...photo_suffixes, ...raw_suffixes].some((suffix) => name.toLowerCase().endsWith(suffix)) &&
    !name.split("/").some((part) => part.startsWith(".")) &&
    !outputFolders.some((folder) => name.startsWith(folder));
  const photos = files.filter(({ name }) => !name.includes("/") || isPicture(name));
  if (!photos.length) return showFailures([`There are no photos in that. ${state.folder.formats_read}`]);
  waiting.push(...photos.sort((a, b) => format.byName(a.name, b.name)));
  if (!state.uploads) running = sendWaiting();
}

async function filesUnder(entry) {
  const name = entry.fullPath.slice(1);
  if (entry.isFile) return [{ name, file: await new Promise((...settle) => entry.file(...settle)) }];
  const [reader, found] = [entry.createReader(), []];
  for (;;) {
    const entries = await new Promise((...settle) => reader.readEntries(...settle)); // it gives a hundred at a time
    if (!entries.length) return found;
    found.push(...(await Promise.all(entries.map(filesUnder))).flat());
  }
}

const hasFiles = (event) => state.folder && event.dataTransfer.types.includes("Files");

addEventListener("dragover", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  byId("drop").hidden = false;
});
addEventListener("dragleave", (event) => event.relatedTarget || (byId("drop").hidden = true));
addEventListener("drop", (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  byId("drop").hidden = true;
  const gathered = [...event.dataTransfer.items]
    .filter((item) => item.kind === "file")
    .map((item) => {
      const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
      return entry?.isDirectory ? filesUnder(entry) : { name: file.name, file };
    });
  Promise.all(gathered).then(
    (files) => add(files.flat()),
    (error) => showFailures([error.message]),
  );
});

for (const picker of [byId("photo-picker"), byId("folder-picker")]) {
  picker.onchange = () => {
    add([...picker.files].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
    picker.value = "";
  };
}

watch(["uploads"], () => {
  byId("work").hidden = !state.uploads;
  byId("welcome-title").textContent = state.uploads ? "Measuring the first photo…" : "Drop photos of concrete here";
  if (!state.uploads) return;
  const { done, sent, started } = state.uploads;
  const total = started + waiting.length;
  byId("work-text").textContent = `${sent < 1 ? "Copying" : "Measuring"} photo ${done + 1} of ${total}`;
  byId("work-bar").value = (done + sent * SENDING_SHARE) / total;
});
watch(["folder"], () => {
  byId("formats").textContent = `${state.folder.formats_read} A file may have up to ${limitText()}.`;
  byId("photo-picker").accept = state.folder.photo_suffixes.join(",");
});

byId("add").onclick = byId("choose-photos").onclick = () => byId("photo-picker").click();
byId("choose-folder").onclick = () => byId("folder-picker").click();
byId("stop-uploads").onclick = () => {
  waiting.length = 0;
  update({ uploads: state.uploads });
};
