function describePlatform(): string {
  const { header } = process.report.getReport() as { header: { glibcVersionRuntime?: string } };
  const libc = header.glibcVersionRuntime ? ` with glibc ${header.glibcVersionRuntime}` : ' with musl';
  return `${process.platform}-${process.arch}${process.platform === 'linux' ? libc : ''}`;
}

/** Calls `load`, which imports a package with a prebuilt binary. If that fails, the error names this platform and the supported ones. */
export async function importNativeModule<Module>(packageName: string, load: () => Promise<Module>): Promise<Module> {
  try {
    return await load();
  } catch (cause) {
    const { code, message } = cause as NodeJS.ErrnoException;
    throw new Error(
      `${packageName} did not load on ${describePlatform()} (${code ?? message.split('\n')[0]}). The supported platforms are Linux with glibc ` +
        '(x64 and arm64), macOS on arm64 and Windows on x64. On those, reinstall memoryd with its optional dependencies; on others, use the container image',
      { cause },
    );
  }
}
