// Usage: node events.js URL. It prints the data of each message that npm's eventsource gets.
// @ts-ignore Only the test that runs this file installs the package.
import { EventSource } from "eventsource";

const source = new EventSource(process.argv[2]);
source.onmessage = ({ data }) => console.log(data);
source.addEventListener("cursor", ({ data }) => console.log(data));
