//! Cron lines against recorded cases.
