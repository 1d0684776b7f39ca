export { Button, CopyButton, Icon, IconButton, type Shape } from "./buttons";
export { Confirm, Dialog } from "./dialog";
export { focusContent, isTouch, keepFocus, useFocusReturn } from "./focus";
export { Badge, Empty, ErrorNote, Field, Spinner, type Tone, View } from "./layout";
export { usePoll } from "./poll";
export { Diff, Exact, revealed } from "./text";
