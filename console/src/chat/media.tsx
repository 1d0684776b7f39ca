// Pictures, sound and files. They are fetched with the token, and never opened as a page.

import "./media.css";
import { FileText } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { request } from "../api/client";
import { useAction } from "../api/hooks";
import { Dialog, ErrorNote, Icon } from "../ui";

const PICTURE = /^image\/(png|jpeg|gif|webp)$/;
const SOUND = /^audio\/[\w.-]+$/;

/** A path of the API, or content that came with an event. */
type Source = string | { data: string };

function decoded(base64: string) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

async function addressOf(from: Source, type: string): Promise<string> {
  const content =
    typeof from === "string" ? await (await request("GET", from)).blob() : decoded(from.data);
  return URL.createObjectURL(new Blob([content], { type }));
}

export async function download(from: Source, name: string): Promise<void> {
  const href = await addressOf(from, "application/octet-stream");
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function Preview({ from, type, name }: { from: Source; type: string; name: string }) {
  const [source, setSource] = useState("");
  const [isLarge, setLarge] = useState(false);
  const saving = useAction();
  useEffect(() => {
    if (!PICTURE.test(type) && !SOUND.test(type)) return;
    // If it fails, the file is still there to download.
    const loading = addressOf(from, type).catch(() => "");
    loading.then(setSource);
    return () => void loading.then(URL.revokeObjectURL);
  }, [from, type]);
  const save = () => saving.run(() => download(from, name));
  if (source && SOUND.test(type)) {
    // biome-ignore lint/a11y/useMediaCaption: the user's own recording has none
    return <audio controls src={source} aria-label={name} />;
  }
  if (source) {
    return (
      <>
        <button type="button" class="picture" onClick={() => setLarge(true)}>
          <img src={source} alt={name} />
        </button>
        {isLarge && (
          <Dialog wide title={name} onClose={() => setLarge(false)}>
            <img class="enlarged" src={source} alt={name} />
          </Dialog>
        )}
      </>
    );
  }
  return (
    <>
      <button type="button" class="file" title={`Download ${name}`} onClick={save}>
        <Icon of={FileText} />
        <span class="clip">{name}</span>
      </button>
      <ErrorNote error={saving.error} />
    </>
  );
}
