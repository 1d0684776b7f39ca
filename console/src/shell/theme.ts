import { effect, signal } from "@preact/signals";

const KEY = "ergo.theme";
const THEMES = ["system", "light", "dark"] as const;

export const theme = signal(THEMES.find((one) => one === localStorage.getItem(KEY)) ?? "system");

export function nextTheme(): void {
  theme.value = THEMES[(THEMES.indexOf(theme.value) + 1) % THEMES.length] ?? "system";
  localStorage.setItem(KEY, theme.value);
}

effect(() => {
  document.documentElement.dataset.theme = theme.value;
});
