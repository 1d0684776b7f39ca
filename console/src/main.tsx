import "./ui/tokens.css";
import "./ui/base.css";
import "./ui/components.css";
import "./shell/shell.css";
import { render } from "preact";
import { App } from "./shell/app";
import { keepFocus } from "./ui";

keepFocus();
render(<App />, document.body.appendChild(document.createElement("div")));
