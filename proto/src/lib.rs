//! Every websocket message and API body, with its schema.
