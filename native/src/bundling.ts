/** What webpack and Turbopack put in scope. They keep `import.meta.url` as it was in the source. */
declare const __webpack_require__: unknown;
declare const __turbopack_context__: unknown;

/** The cure, if a bundler has copied Sinter's code away from its addons and its other files. */
export function whyBundled(): string | undefined {
  const isInPlace =
    /\/bundling\.[jt]s$/.test(import.meta.url ?? '') &&
    typeof __webpack_require__ === 'undefined' &&
    typeof __turbopack_context__ === 'undefined';
  if (isInPlace) return undefined;
  return (
    'Sinter has been bundled, so it cannot find its own files. Mark it external: `--external:sinter` for esbuild, or ' +
    "`serverExternalPackages: ['sinter']` for Next.js."
  );
}
