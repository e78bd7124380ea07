//! cq's own trace, which goes to the log of whichever night is running.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Mutex, Once, PoisonError};

use crate::domain::secrets::Secrets;
use crate::error::{Context, Result};

static LOG: Mutex<Option<(File, Secrets)>> = Mutex::new(None);

/// Appends the trace to `path` from now on.
pub fn send_to(path: &Path, secrets: Secrets) -> Result<()> {
    static SUBSCRIBE: Once = Once::new();
    SUBSCRIBE.call_once(|| tracing_subscriber::fmt().with_writer(|| Log).with_target(false).init());
    let file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .context(|| format!("cannot write {}", path.display()))?;
    *LOG.lock().unwrap_or_else(PoisonError::into_inner) = Some((file, secrets));
    Ok(())
}

struct Log;

impl Write for Log {
    /// The subscriber hands over one whole event at a time.
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        if let Some((file, secrets)) = LOG.lock().unwrap_or_else(PoisonError::into_inner).as_mut() {
            // A full disk is reported by the journal; the trace has nowhere to say so.
            file.write_all(secrets.redact(&String::from_utf8_lossy(event)).as_bytes()).ok();
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
