// Compiles the addon that opens a sock_diag socket, for each processor.
import { writeFileSync } from 'node:fs';
import { COMPILED_ADDONS, compileAddons } from './addon/compile.ts';

writeFileSync(COMPILED_ADDONS, await compileAddons());
