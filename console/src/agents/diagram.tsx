// Boxes and arrows, in ranks by their distance from the first box.

import { useId } from "preact/hooks";

export interface Box {
  title: string;
  note?: string;
  href?: string;
  tone?: "first" | "warn" | "end";
}

export interface Arrow {
  from: number;
  to: number;
  dashed?: boolean;
}

interface Props {
  label: string;
  boxes: Box[];
  arrows: Arrow[];
  /** The ranks go down, and not to the right. */
  downward?: boolean;
}

const [WIDTH, HEIGHT, GAP, STEP, BOW, MARGIN] = [148, 44, 12, 44, 44, 4];
const cut = (text: string, most: number) =>
  text.length > most ? `${text.slice(0, most - 1)}…` : text;

function ranked(count: number, arrows: Arrow[]): number[][] {
  const ranks = [[0]];
  const seen = new Set([0]);
  for (const rank of ranks) {
    const reached = rank.flatMap((box) =>
      arrows.filter(({ from }) => from === box).map(({ to }) => to),
    );
    const fresh = [...new Set(reached)].filter((box) => box < count && !seen.has(box));
    for (const box of fresh) seen.add(box);
    if (fresh.length) ranks.push(fresh);
  }
  return ranks;
}

export function Diagram({ label, boxes, arrows, downward }: Props) {
  const tip = useId();
  // `along` runs with the ranks, and `across` within one.
  const [length, breadth] = downward ? [HEIGHT, WIDTH] : [WIDTH, HEIGHT];
  const point = (along: number, across: number) =>
    (downward ? [across, along] : [along, across]) as [number, number];
  const ranks = ranked(boxes.length, arrows);
  const widest = Math.max(...ranks.map((rank) => rank.length));
  const places = new Map(
    ranks.flatMap((rank, depth) =>
      rank.map((box, at) => {
        const slot = at + (downward ? (widest - rank.length) / 2 : 0);
        return [box, { along: depth * (length + STEP), across: slot * (breadth + GAP) }] as const;
      }),
    ),
  );
  const room = { along: 0, across: 0 };
  const curves = arrows.map(({ from, to, dashed }) => {
    const [start, end] = [places.get(from), places.get(to)];
    if (!start || !end) return null;
    const [a, b] = [start.along + length, start.across + breadth / 2];
    const [c, d] = [end.along, end.across + breadth / 2];
    let path = [point(a, b), point(a + STEP / 2, b), point(c - STEP / 2, d), point(c, d)];
    if (start.along === end.along && from !== to) {
      const bow = Math.min(4 * BOW, BOW / 2 + Math.abs(d - b) / 3);
      room.along = Math.max(room.along, a + bow - (ranks.length * (length + STEP) - STEP));
      path = [point(a, b), point(a + bow, b), point(a + bow, d), point(a, d)];
    } else if (c <= start.along) {
      room.across = BOW;
      const [leaves, enters] = [start.along + length / 2 - 8, c + length / 2 + 8];
      const side = widest * (breadth + GAP) - GAP + BOW;
      path = [
        point(leaves, b + breadth / 2),
        point(leaves, side),
        point(enters, side),
        point(enters, d + breadth / 2),
      ];
    }
    const shape = `M${path[0]}C${path.slice(1).join(" ")}`;
    return <path class={dashed ? "arrow dashed" : "arrow"} d={shape} marker-end={`url(#${tip})`} />;
  });
  const [width, height] = point(
    ranks.length * (length + STEP) - STEP + room.along + 2 * MARGIN,
    widest * (breadth + GAP) - GAP + room.across + 2 * MARGIN,
  );
  return (
    <figure class="diagram" tabIndex={0} aria-label={label}>
      {/* biome-ignore lint/a11y/noSvgWithoutTitle: the figure has its name */}
      <svg
        style={{ minWidth: `${width * 0.6}px` }}
        width={width}
        height={height}
        viewBox={`${-MARGIN} ${-MARGIN} ${width} ${height}`}
      >
        <marker
          id={tip}
          viewBox="0 0 8 8"
          refX="8"
          refY="4"
          markerWidth="6"
          markerHeight="6"
          orient="auto"
        >
          <path d="M0 0L8 4L0 8z" />
        </marker>
        {curves}
        {[...places].map(([at, { along, across }]) => {
          const { title, note, href, tone = "" } = boxes[at] as Box;
          const drawn = (
            <g class={`box ${tone}`} transform={`translate(${point(along, across)})`}>
              <title>{note ? `${title}: ${note}` : title}</title>
              <rect width={WIDTH} height={HEIGHT} rx={tone === "end" ? HEIGHT / 2 : 8} />
              <text x={WIDTH / 2} y={note ? 19 : 27}>
                {cut(title, 18)}
              </text>
              {note && (
                <text class="box-note" x={WIDTH / 2} y="34">
                  {cut(note, 22)}
                </text>
              )}
            </g>
          );
          return href ? <a href={href}>{drawn}</a> : drawn;
        })}
      </svg>
    </figure>
  );
}
