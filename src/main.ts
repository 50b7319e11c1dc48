// One executable has several roles. Each loads only its own code, since start-up is paid at every launch.
async function main(args: readonly string[]): Promise<void> {
  if (args[0] === '--sidecar') {
    const { runSidecar } = await import('./sidecar/run.ts');
    await runSidecar(args.slice(1));
  } else if (args[0] === '-debug' || (args.length === 0 && process.env.TF_PLUGIN_MAGIC_COOKIE)) {
    const { runPlugin } = await import('./provider/run.ts');
    await runPlugin({ debug: args[0] === '-debug' });
  } else {
    const { runCommandLine } = await import('./cli/run.ts');
    process.exitCode = await runCommandLine(args);
  }
}

main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(error);
  process.exit(1);
});
