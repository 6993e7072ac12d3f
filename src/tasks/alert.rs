//! Puts an alert into a chat's format, so that nothing in it is read as markup or as a mention, and sends it.

use serde_json::{Value, json};

use super::{Caller, caller::Post};
use crate::{
    effects::Reading,
    egress::{Failure, failure},
    model::{
        alert::{Alert, Format, Message, Occasion},
        json::{one_line, to_value},
        span::Span,
    },
};

const OPEN: &str = "Open in Rollgate";
/// Discord refuses a longer message.
const LONGEST_ON_DISCORD: usize = 2000;

pub async fn run(caller: Caller<'_>, alert: &Alert, message: &Message) -> Result<Reading, Failure> {
    let (url, secret, body) = (alert.url.as_deref(), alert.secret_ref.as_ref(), &render(alert.format, message));
    let reply = caller.post(Post { url, secret, body, timeout: Span::seconds(10), retries: 5 }).await?;
    // The body may quote the URL, which is a secret.
    if reply.status.is_success() { Ok(Reading::Agreed) } else { Err(failure(format!("status {}", reply.status))) }
}

fn lines(message: &Message) -> Vec<String> {
    let Message { namespace, name, revision, .. } = message;
    let state = match message.event {
        Occasion::Held => "is held",
        Occasion::Waiting => "waits for approval",
        Occasion::Promoted => "is promoted",
        Occasion::Failed => "has failed",
    };
    let cluster = message.cluster.as_ref().map(|cluster| format!(" in {}", one_line(cluster, 100))).unwrap_or_default();
    let mut lines = vec![
        format!("{namespace}/{name}{cluster}: revision {revision} {state}"),
        message.message.clone(),
        format!("Images: {}", one_line(&message.images.join(", "), 400)),
        format!("Requested by: {}", one_line(&message.requested_by, 200)),
    ];
    lines.extend(message.gate.as_ref().map(|gate| format!("Gate: {gate}")));
    lines.push(format!("Next: {}", message.command));
    lines.extend(message.reports.iter().map(|(hook, url)| format!("Report of {hook}: {url}")));
    lines
}

fn without_tags(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

/// Only the dashboard's URL, which the installer has chosen, becomes a link.
fn render(format: Format, message: &Message) -> Value {
    let (lines, url) = (lines(message), message.url.as_ref());
    match format {
        Format::Webhook => to_value(message),
        Format::Slack => {
            let link = url.map(|url| format!("\n<{url}>")).unwrap_or_default();
            json!({"text": without_tags(&lines.join("\n")) + &link, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
        }
        Format::Discord => {
            let link = url.map(|url| format!("\n<{url}>")).unwrap_or_default();
            let room = LONGEST_ON_DISCORD.saturating_sub(link.len() + "```\n\n```".len());
            let text: String = lines.join("\n").replace('`', "'").chars().take(room).collect();
            json!({"content": format!("```\n{text}\n```{link}"), "allowed_mentions": {"parse": []}})
        }
        Format::GoogleChat => {
            let paragraphs = lines.iter().map(|line| json!({"textParagraph": {"text": without_tags(line)}}));
            let button = url
                .map(|url| json!({"buttonList": {"buttons": [{"text": OPEN, "onClick": {"openLink": {"url": url}}}]}}));
            let widgets: Vec<Value> = paragraphs.chain(button).collect();
            json!({"cardsV2": [{"cardId": "rollgate", "card": {"sections": [{"widgets": widgets}]}}]})
        }
        Format::Teams => {
            // Unlike a TextBlock, a TextRun is never read as Markdown.
            let block = |line| json!({"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]});
            let actions = Vec::from_iter(url.map(|url| json!({"type": "Action.OpenUrl", "title": OPEN, "url": url})));
            let card = json!({"type": "AdaptiveCard", "version": "1.2", "body": Vec::from_iter(lines.iter().map(block)), "actions": actions});
            json!({"type": "message", "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}]})
        }
    }
}
