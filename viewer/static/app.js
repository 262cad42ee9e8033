// The page is these modules. Each adds its own parts to the shell and the map.

import "./status.js";
import "./layer-menu.js";
import "./legend.js";
import "./cores.js";
import "./save-picture.js";
import "./spectra.js";
import "./tree.js";
import "./teaching.js";
import "./night.js";
import { follow } from "./follow.js";

follow();
