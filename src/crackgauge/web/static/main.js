// Starts the page. Each module attaches its own listeners when it is imported.

import "./crack-list.js";
import "./exports.js";
import "./input.js";
import "./photo-list.js";
import "./photo-panel.js";
import "./uploads.js";
import "./width-panel.js";
import { connect } from "./folder.js";

connect();
