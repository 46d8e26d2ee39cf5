// Starts `torchlift lsp`. Everything else is the server's doing.
const fs = require("node:fs");
const path = require("node:path");
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

const IS_WINDOWS = process.platform === "win32";
const EXECUTABLE = IS_WINDOWS ? "torchlift.exe" : "torchlift";
// The server asks for whole notebooks; their cells are named here for hovers and actions.
const SCHEMES = ["file", "untitled", "vscode-notebook-cell"];

let client;
let restarts = Promise.resolve();

async function activate(context) {
  const output = vscode.window.createOutputChannel("torchlift");
  const environments = await pythonEnvironments();
  // One at a time, or two changes in a row would leave two servers.
  const restart = () => (restarts = restarts.then(deactivate).then(() => start(environments, output)));
  context.subscriptions.push(
    output,
    vscode.commands.registerCommand("torchlift.restart", restart),
    vscode.commands.registerCommand("torchlift.verifyAtCursor", verifyAtCursor),
    vscode.commands.registerCommand("torchlift.fixAll", fixAll),
    vscode.workspace.onDidChangeConfiguration((change) => change.affectsConfiguration("torchlift") && restart()),
  );
  environments?.onDidChangeActiveEnvironmentPath(restart, undefined, context.subscriptions);
  await restart();
}

async function deactivate() {
  const stopping = client;
  client = undefined;
  // A server that has died cannot be stopped, and need not be.
  await stopping?.stop().catch(() => {});
}

async function pythonEnvironments() {
  try {
    return (await vscode.extensions.getExtension("ms-python.python")?.activate())?.environments;
  } catch {
    return undefined; // the other places are still searched
  }
}

async function start(environments, outputChannel) {
  const settings = vscode.workspace.getConfiguration("torchlift");
  const folder = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath;
  const configured = settings.get("path");
  const command = candidates(configured, folder, environments).find((each) => fs.existsSync(each));
  if (!command) {
    reportMissing(configured);
    return;
  }
  client = new LanguageClient(
    "torchlift",
    { command, args: ["lsp", ...settings.get("arguments")], options: { cwd: folder } },
    { documentSelector: SCHEMES.map((scheme) => ({ scheme, language: "python" })), outputChannel },
  );
  await client.start().catch(() => {}); // the client has shown the cause already
}

function candidates(configured, folder, environments) {
  if (configured) {
    return [path.resolve(folder ?? "", configured)];
  }
  const interpreter = environments?.getActiveEnvironmentPath().path;
  const scripts = IS_WINDOWS ? "Scripts" : "bin";
  const folders = [
    // The selection is an interpreter or an environment's folder.
    interpreter && path.dirname(interpreter),
    interpreter && path.join(interpreter, scripts),
    interpreter && path.join(path.dirname(interpreter), scripts),
    folder && path.join(folder, ".venv", scripts),
    ...(process.env.PATH ?? "").split(path.delimiter),
  ];
  return folders.filter((each) => each && path.isAbsolute(each)).map((each) => path.join(each, EXECUTABLE));
}

async function reportMissing(configured) {
  const message = configured
    ? "torchlift: the setting torchlift.path names no file."
    : "torchlift was not found. Install it in the project's Python environment, or set torchlift.path.";
  if (await vscode.window.showErrorMessage(message, "Open Settings")) {
    vscode.commands.executeCommand("workbench.action.openSettings", "torchlift.path");
  }
}

function verifyAtCursor() {
  const editor = vscode.window.activeTextEditor;
  if (!client?.isRunning()) {
    return vscode.window.showErrorMessage("torchlift is not running. Try “torchlift: Restart Server”.");
  }
  if (editor) {
    const uri = client.code2ProtocolConverter.asUri(editor.document.uri);
    return vscode.commands.executeCommand("torchlift.verify", uri, editor.selection.active.line);
  }
}

function fixAll() {
  const choice = { kind: "source.fixAll.torchlift", apply: "first" };
  return vscode.commands.executeCommand("editor.action.sourceAction", choice);
}

module.exports = { activate, deactivate };
