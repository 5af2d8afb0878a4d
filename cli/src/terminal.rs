//! Raw mode that always ends.

use std::io;

use crossterm::terminal::{disable_raw_mode, enable_raw_mode};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// Restores the terminal when dropped, which includes a panic.
pub struct RawTerminal {
    signals: Vec<Signal>,
}

impl RawTerminal {
    pub fn enter() -> io::Result<Self> {
        // Caught before the mode changes: their default action would end the process with the terminal still raw.
        let fatal = [SignalKind::terminate(), SignalKind::hangup(), SignalKind::interrupt(), SignalKind::quit()];
        let signals = fatal.into_iter().map(signal).collect::<io::Result<_>>()?;
        enable_raw_mode()?;
        Ok(Self { signals })
    }

    /// Resolves when a signal asks the process to end.
    pub async fn signalled(&mut self) {
        futures::future::select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
    }
}

impl Drop for RawTerminal {
    fn drop(&mut self) {
        // This fails only when the terminal is gone.
        let _ = disable_raw_mode();
    }
}
