import { X } from "lucide";
import { useEffect, useState } from "preact/hooks";
import { api } from "../api/client";
import { choices } from "../shell/state";
import { StatusIcon } from "../tree/status";
import { IconButton } from "../ui";
import { useChat } from "./context";
import type { Upload } from "./draft";
import { Preview } from "./media";
import { upload } from "./sending";

const MAX_FILES = 20;

export interface Attaching {
  add: (files: Iterable<File>) => void;
  underWay: File[];
  isDragging: boolean;
  error: string;
}

/** Uploads what is picked, pasted, or dropped anywhere on the page. */
export function useAttaching(): Attaching {
  const { draft } = useChat();
  const [underWay, setUnderWay] = useState<File[]>([]);
  const [isDragging, setDragging] = useState(false);
  const [error, setError] = useState("");
  const addOne = async (file: File) => {
    const limit = choices.value?.maxAttachmentBytes ?? 0;
    try {
      if (file.size > limit) {
        throw new Error(
          `${file.name} is over the limit of ${limit / 1e6} MB. Attach a part of it.`,
        );
      }
      const added = await upload(file.name, file);
      draft.set({ files: [...draft.now.files, added] });
    } catch (failure) {
      setError((before) => `${before}\n${(failure as Error).message}`.trim());
    }
    setUnderWay((all) => all.filter((one) => one !== file));
  };
  const add = async (given: Iterable<File>) => {
    const files = [...given];
    const fits = files.length + draft.now.files.length <= MAX_FILES;
    setError(fits ? "" : `A message takes at most ${MAX_FILES} files. Attach fewer.`);
    if (!fits) return;
    setUnderWay((all) => [...all, ...files]);
    for (const file of files) await addOne(file);
  };
  useEffect(() => {
    const onDrag = (event: DragEvent) => {
      if (!event.dataTransfer?.types.includes("Files")) return;
      event.preventDefault();
      setDragging(event.type === "dragover");
      if (event.type === "drop") add(event.dataTransfer.files);
    };
    const stop = new AbortController();
    for (const type of ["dragover", "dragleave", "drop"] as const) {
      addEventListener(type, onDrag, { signal: stop.signal });
    }
    return () => stop.abort();
  }, []);
  return { add, underWay, isDragging, error };
}

export function Attached({ underWay }: { underWay: File[] }) {
  const { draft } = useChat();
  const { files } = draft.now;
  if (!files.length && !underWay.length) return null;
  const remove = (file: Upload) => {
    draft.set({ files: files.filter((one) => one !== file) });
    api.delete(`/v1/attachments/${file.id}`).catch(() => {}); // it expires in any case
  };
  return (
    <ul class="plain row wrap attached" aria-label="Attachments">
      {files.map((file) => (
        <li key={file.id}>
          <Preview
            from={`/v1/attachments/${file.id}/content`}
            type={file.mediaType}
            name={file.name}
          />
          <IconButton small icon={X} label={`Remove ${file.name}`} onClick={() => remove(file)} />
        </li>
      ))}
      {underWay.map((file) => (
        <li class="file">
          <StatusIcon status="in_progress" />
          <span class="clip">{file.name}</span>
        </li>
      ))}
    </ul>
  );
}
