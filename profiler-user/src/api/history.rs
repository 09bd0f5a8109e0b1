//! Feeds the history from the hub.

use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::{JoinHandle, coop, spawn_blocking};

use super::hub::Hub;
use crate::model::{Event, Filter};
use crate::store::History;

/// With the store's own period, this still has an episode on disk within a second.
const EPISODE_PAUSE: Duration = Duration::from_millis(200);
/// How long the last commit may take.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Stores the hub's events until it closes. Call this before the engine starts, and await the
/// task before the process ends: it finishes with the last commit.
pub fn feed_history(hub: &Hub, history: History) -> JoinHandle<()> {
    // Asking the hub for windows does not make them short. Only a focus does.
    let mut subscription = hub.subscribe(Filter {
        occupancy: true,
        ..Filter::default()
    });
    tokio::spawn(async move {
        let mut was_episode = false;
        loop {
            let ready = subscription.next().now_or_never();
            if ready.is_none() && was_episode {
                subscription.pause(EPISODE_PAUSE).await;
            }
            let delivery = match ready {
                Some(delivery) => delivery,
                None => subscription.next().await,
            };
            match delivery {
                Ok(Some(delivery)) => {
                    was_episode = matches!(delivery.event, Event::Episode(_));
                    history.offer(&delivery.event);
                }
                Ok(None) => break,
                Err(_) => {
                    break tracing::error!("the history fell too far behind; restart the daemon");
                }
            }
            coop::consume_budget().await;
        }
        let _ = spawn_blocking(move || history.stop(STOP_PATIENCE)).await;
    })
}
