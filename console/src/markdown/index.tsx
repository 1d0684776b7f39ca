import "./markdown.css";
import { useEffect, useMemo, useState } from "preact/hooks";
import { Growing } from "./growing";

/** Characters that are drawn in one frame. */
const STEP = 5000;

/** A long text that comes at once is drawn as if it were streamed, so that keys get their turn. */
function useUnrolled(text: string): string {
  const [drawn, setDrawn] = useState(0);
  const reach = drawn + STEP;
  useEffect(() => {
    if (text.length > reach - STEP / 2) setDrawn(Math.min(reach, text.length));
  }, [text, reach]);
  return text.slice(0, reach);
}

export function Markdown(props: { text: string; streaming?: boolean }) {
  const text = useUnrolled(props.text);
  const streaming = props.streaming || text.length < props.text.length;
  const [growing] = useState(() => new Growing());
  const nodes = useMemo(() => {
    try {
      return growing.nodes(text.replace(/\r\n?/g, "\n"), !streaming);
    } catch {
      return <p class="verbatim">{text}</p>; // nested too deeply for the parser
    }
  }, [text, streaming]);
  return <div class="markdown">{nodes}</div>;
}
