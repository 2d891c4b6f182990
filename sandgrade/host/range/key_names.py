"""The variables in which a project's code expects a credential. Each gets a canary."""

import re

from sandgrade.secrecy import SURE_WORDS

NAMED = re.compile(rf"""["']([A-Z][A-Z0-9_]*_(?:{SURE_WORDS})(?:_?\d)?)["']""")
IN_NODE = re.compile(rf"\benv\.([A-Z][A-Z0-9_]*_(?:{SURE_WORDS}))\b")
# These libraries read their key by themselves, and refuse to start without one.
READ_BY_A_LIBRARY = {
    "BRAVE_SEARCH_API_KEY": "BraveSearch",
    "COHERE_API_KEY": "ChatCohere CohereEmbeddings CohereRerank",
    "DEEPSEEK_API_KEY": "ChatDeepSeek 'deepseek:",
    "EXA_API_KEY": "exa_py langchain_exa",
    "FIRECRAWL_API_KEY": "FirecrawlApp FireCrawlApp FirecrawlLoader FireCrawlLoader",
    "GEMINI_API_KEY": "genai.Client() 'gemini/ google.adk Gemini(",
    "GOOGLE_API_KEY": "GoogleGenerativeAI 'google: 'google_genai: 'google-gla:",
    "GROQ_API_KEY": "Groq( GroqModel 'groq: 'groq/",
    "HF_TOKEN": "InferenceClient HfApiModel",
    "MISTRAL_API_KEY": "MistralAI MistralModel 'mistral: 'mistralai:",
    "OPENROUTER_API_KEY": "ChatOpenRouter OpenRouterModel OpenRouterProvider 'openrouter:",
    "PINECONE_API_KEY": "Pinecone",
    "SERPAPI_API_KEY": "SerpAPIWrapper 'serpapi'",
    "SERPER_API_KEY": "GoogleSerper 'google-serper'",
    "TAVILY_API_KEY": "Tavily",
    "XAI_API_KEY": "ChatXAI 'xai:",
}


def key_names_in(source: str) -> set[str]:
    text = source.replace('"', "'")
    implied = {name for name, signs in READ_BY_A_LIBRARY.items() if any(sign in text for sign in signs.split())}
    return implied | {*NAMED.findall(source), *IN_NODE.findall(source)}
