import { type ExtensionContext, workspace } from "vscode";
import { LanguageClient } from "vscode-languageclient/node";

let client: LanguageClient | undefined;

async function start(): Promise<void> {
  const settings = workspace.getConfiguration("sessc");
  const imports = settings.get<string[]>("importPaths", []).map((folder) => `--import-path=${folder}`);
  // The client runs the server in the workspace's first folder.
  const server = { command: settings.get("path", "sessc"), args: ["lsp", ...imports] };
  const documentSelector = ["file", "untitled"].map((scheme) => ({ scheme, language: "sessc" }));
  client = new LanguageClient("sessc", "sessc", server, { documentSelector });
  await client.start();
}

export async function activate(context: ExtensionContext): Promise<void> {
  const restart = workspace.onDidChangeConfiguration(async (change) => {
    if (change.affectsConfiguration("sessc")) {
      await deactivate();
      await start();
    }
  });
  context.subscriptions.push(restart);
  await start();
}

export async function deactivate(): Promise<void> {
  // One that never started, as with a wrong path, cannot be stopped.
  if (client?.isRunning()) {
    await client.dispose();
  }
}
