// The pass list of components/pass_list.py. Its parts are made once, and outlive Streamlit's runs.

import { sender } from "../events.js";
import { PassList } from "./list.js";

let list = null;

export default function mount(component) {
  const { data: [data], parentElement } = component;
  list ??= new PassList();
  list.send = sender(component);
  if (list.root.parentNode !== parentElement) parentElement.append(list.root);
  list.setData(data);
}
